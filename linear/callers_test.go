package linear_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/loadgen"
	"github.com/packmul/packmul/pool"
)

func onEachKindOfPool(b *testing.B, run func(*testing.B, linear.Call)) {
	b.Run("free", func(b *testing.B) { run(b, linear.Call{Pool: testkit.Pool(b, pool.Options{})}) })
	b.Run("pinned", func(b *testing.B) { run(b, linear.Call{Pool: testkit.Pool(b, pool.Options{Pin: true})}) })
}

// BenchmarkOverlap starts one call a millisecond into another, which is a twentieth of its size or twenty times that.
func BenchmarkOverlap(b *testing.B) {
	layer := newLayer(b, 4096, 4096, linear.Options{})
	onEachKindOfPool(b, func(b *testing.B, call linear.Call) {
		short, long := caller(b, layer, 18, call), caller(b, layer, 360, call)
		during := func(first, second func()) (both, secondAlone float64) {
			var wg sync.WaitGroup
			start := time.Now()
			wg.Go(first)
			time.Sleep(time.Millisecond)
			second()
			secondAlone = float64(time.Since(start) - time.Millisecond)
			wg.Wait()
			return float64(time.Since(start)), secondAlone
		}
		var together, delays []float64
		for b.Loop() {
			shortTime, longTime := float64(testkit.Time(short)), float64(testkit.Time(long))
			both, _ := during(short, long)
			_, delayed := during(long, short)
			together, delays = append(together, both/(shortTime+longTime)), append(delays, delayed/shortTime)
		}
		b.ReportMetric(measure.Median(together), "×-the-two-in-turn")
		b.ReportMetric(measure.Median(delays), "×-short-during-long")
	})
}

// BenchmarkServer gives each query a goroutine, as net/http does. They share one pool, and have 1 to 256 rows.
func BenchmarkServer(b *testing.B) {
	sizes := []int{1, 1, 1, 1, 1, 1, 4, 4, 4, 4, 4, 4, 16, 16, 16, 16, 64, 64, 64, 256}
	layer := newLayer(b, 3072, 768, linear.Options{})
	onEachKindOfPool(b, func(b *testing.B, call linear.Call) {
		// Queries of one size share y, which a benchmark can afford.
		var calls []func()
		for _, rows := range sizes {
			calls = append(calls, caller(b, layer, rows, call))
		}
		// A shared machine's speed drifts, so each run measures this afresh.
		capacity := func() float64 {
			var rates []float64
			for range 15 {
				took := testkit.Time(func() {
					for _, call := range calls {
						call()
					}
				})
				rates = append(rates, float64(len(calls))/took.Seconds())
			}
			return measure.Median(rates)
		}
		trial := func(ctx context.Context, qps float64) (*loadgen.Result, error) {
			var wg sync.WaitGroup
			defer wg.Wait()
			random := rand.New(rand.NewPCG(1, 1))
			test, err := loadgen.New(loadgen.SystemFunc(func(q loadgen.Query) {
				forward := calls[random.IntN(len(calls))]
				wg.Go(func() { forward(); q.Complete() })
			}), loadgen.Settings{Scenario: loadgen.Server, TargetQPS: qps, TargetLatency: 100 * time.Millisecond, MinDuration: 2 * time.Second, MinQueries: 1000})
			require.NoError(b, err)
			return test.Run(ctx)
		}
		b.Run("at-70-percent", func(b *testing.B) {
			var tails, medians []float64
			for b.Loop() {
				result, err := trial(b.Context(), 0.7*capacity())
				require.NoError(b, err)
				tails, medians = append(tails, 1e3*result.AtPercentile.Seconds()), append(medians, 1e3*result.Latency.P50.Seconds())
			}
			b.ReportMetric(measure.Median(tails), "ms-p99")
			b.ReportMetric(measure.Median(medians), "ms-p50")
		})
		b.Run("highest", func(b *testing.B) {
			var rates []float64
			for b.Loop() {
				peak, err := loadgen.FindPeak(b.Context(), 0.55*capacity(), trial)
				require.NoError(b, err)
				require.NotNil(b, peak.Best)
				rates = append(rates, peak.Best.Settings.TargetQPS)
			}
			b.ReportMetric(measure.Median(rates), "QPS")
		})
	})
}
