package linear_test

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func newLayer(tb testing.TB, n, k int, opts linear.Options) *linear.Layer {
	return layerOf(tb, measure.Generate(tensor.Float32, n, k, 1), opts)
}

func layerOf(tb testing.TB, weight tensor.Matrix, opts linear.Options) *linear.Layer {
	layer, err := linear.New(weight, make([]float32, weight.Rows()), &opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, layer.Close()) })
	return layer
}

// caller returns a function that calls the layer on m rows.
func caller(b *testing.B, layer *linear.Layer, m int, call linear.Call) func() {
	x, y := measure.Generate(tensor.Float32, m, layer.In(), 2), tensor.New(tensor.Float32, m, layer.Out())
	return func() {
		if err := layer.ForwardWith(y, x, call); err != nil {
			assert.NoError(b, err)
		}
	}
}

func BenchmarkTinyLayer(b *testing.B) {
	forward := caller(b, newLayer(b, 128, 64, linear.Options{}), 1, linear.Call{})
	b.ReportAllocs()
	for b.Loop() {
		forward()
	}
}

func BenchmarkActivationCost(b *testing.B) {
	plain := caller(b, newLayer(b, 4096, 4096, linear.Options{}), 64, linear.Call{})
	for a := linear.ReLU; a <= linear.LeakyReLU; a++ {
		b.Run(a.String(), func(b *testing.B) {
			fused := caller(b, newLayer(b, 4096, 4096, linear.Options{Activation: a}), 64, linear.Call{})
			b.ReportMetric(100*(testkit.TimeRatio(b, fused, plain)-1), "%-added")
		})
	}
}

func BenchmarkThreadScaling(b *testing.B) {
	layer := newLayer(b, 4096, 4096, linear.Options{})
	on := func(threads int) func() {
		return caller(b, layer, 512, linear.Call{Pool: testkit.Pool(b, pool.Options{Threads: threads})})
	}
	b.ReportMetric(testkit.TimeRatio(b, on(1), on(2)), "×-on-2-threads")
}

// BenchmarkCliffs reports the largest fall in time from one M to the next.
func BenchmarkCliffs(b *testing.B) {
	for _, shape := range [][2]int{{768, 768}, {1023, 491}, {4096, 4096}} {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16} {
			b.Run(fmt.Sprintf("%dx%d/%v", shape[0], shape[1], dtype), func(b *testing.B) {
				reportWorstFall(b, layerOf(b, measure.Generate(dtype, shape[0], shape[1], 1), linear.Options{}))
			})
		}
	}
}

func reportWorstFall(b *testing.B, layer *linear.Layer) {
	calls := make([]func(), 131)
	for m := 1; m < len(calls); m++ {
		calls[m] = caller(b, layer, m, linear.Call{})
	}
	steps := make([][]float64, len(calls)-2)
	for b.Loop() {
		for range 5 {
			calls[1]() // the last round's large calls have emptied the caches
		}
		var last time.Duration
		for m := 1; m < len(calls); m++ {
			calls[m]()
			took := testkit.Time(calls[m])
			if m > 1 {
				steps[m-2] = append(steps[m-2], float64(took)/float64(last))
			}
			last = took
		}
	}
	var falls []float64
	for _, ratios := range steps {
		falls = append(falls, 100*(1-measure.Median(ratios)))
	}
	b.ReportMetric(slices.Max(falls), "%-worst-fall")
	b.ReportMetric(float64(2+slices.Index(falls, slices.Max(falls))), "at-M")
}

// BenchmarkCrowding compares many callers with the best case: one caller on a pool of one thread for each core.
func BenchmarkCrowding(b *testing.B) {
	cores := pool.Default().Options().Threads
	layer := newLayer(b, 1024, 1024, linear.Options{})
	crowd := func(callers int, p *pool.Pool) func() {
		var forwards []func()
		for range callers {
			forwards = append(forwards, caller(b, layer, 16, linear.Call{Pool: p}))
		}
		return func() {
			var left atomic.Int64
			var wg sync.WaitGroup
			left.Store(int64(128 * cores))
			for _, forward := range forwards {
				wg.Go(func() {
					for left.Add(-1) >= 0 {
						forward()
					}
				})
			}
			wg.Wait()
		}
	}
	for _, c := range []struct {
		name           string
		procs, callers int
		opts           pool.Options
	}{
		{"8x-callers", cores, 8 * cores, pool.Options{}},
		{"8x-callers-pinned", cores, 8 * cores, pool.Options{Pin: true}},
		{"4x-threads", cores, 1, pool.Options{Threads: 4 * cores}},
		{"4x-threads-pinned", cores, 1, pool.Options{Threads: 4 * cores, Pin: true}},
		{"GOMAXPROCS=1", 1, 8 * cores, pool.Options{Threads: cores}},
	} {
		b.Run(c.name, func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(c.procs))
			best := crowd(1, testkit.Pool(b, pool.Options{}))
			b.ReportMetric(100*testkit.TimeRatio(b, best, crowd(c.callers, testkit.Pool(b, c.opts))), "%-of-best")
		})
	}
}

// BenchmarkStopTheWorld reports how long the runtime waits to stop the world while large calls run.
func BenchmarkStopTheWorld(b *testing.B) {
	for _, m := range []int{1, 512} {
		b.Run(fmt.Sprint("M=", m), func(b *testing.B) {
			stop := keepCalling(caller(b, newLayer(b, 4096, 14336, linear.Options{}), m, linear.Call{}))
			read := func() *metrics.Float64Histogram {
				sample := []metrics.Sample{{Name: "/sched/pauses/stopping/other:seconds"}}
				metrics.Read(sample)
				return sample[0].Value.Float64Histogram()
			}
			before := read()
			for b.Loop() {
				time.Sleep(time.Millisecond)
				runtime.ReadMemStats(new(runtime.MemStats))
			}
			after := read()
			stop()

			var waits []float64
			for i, count := range after.Counts {
				waits = append(waits, slices.Repeat([]float64{1e6 * after.Buckets[i+1]}, int(count-before.Counts[i]))...)
			}
			b.ReportMetric(measure.Median(waits), "µs-median")
			b.ReportMetric(waits[len(waits)*99/100], "µs-p99")
			b.ReportMetric(waits[len(waits)-1], "µs-max")
		})
	}
}

// BenchmarkBystander reports how late a sleeping goroutine wakes while calls fill every GOMAXPROCS slot.
func BenchmarkBystander(b *testing.B) {
	defer keepCalling(caller(b, newLayer(b, 4096, 4096, linear.Options{}), 256, linear.Call{}))()
	var late []float64
	for b.Loop() {
		late = append(late, float64(testkit.Time(func() { time.Sleep(time.Millisecond) })-time.Millisecond)/1e3)
	}
	b.ReportMetric(measure.Median(late), "µs-late-median")
}

func keepCalling(forward func()) (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !stopped.Load() {
			forward()
		}
	})
	return func() { stopped.Store(true); wg.Wait() }
}

// BenchmarkGated reports how many times faster a gated call is than a plain one and nn.Gate.
func BenchmarkGated(b *testing.B) {
	for _, shape := range [][2]int{{1536, 576}, {8192, 2048}} {
		half, k := shape[0], shape[1]
		w := measure.Generate(tensor.BFloat16, 2*half, k, 1)
		var plain, gated []*linear.Layer
		for len(plain)*6*half*k < measure.UncachedBytes() {
			plain = append(plain, layerOf(b, w, linear.Options{Cold: true}))
			gated = append(gated, layerOf(b, w, linear.Options{Cold: true, Activation: linear.SiLU}))
		}
		for _, m := range []int{1, 5, 16, 256} {
			x, halves := measure.Generate(tensor.Float32, m, k, 2), tensor.New(tensor.Float32, m, 2*half)
			y, next := halves.Slice(0, m, 0, half), 0
			apart := func() {
				next = (next + 1) % len(plain)
				require.NoError(b, plain[next].Forward(halves, x))
				require.NoError(b, nn.Gate(y, y, halves.Slice(0, m, half, 2*half), linear.SiLU, nil))
			}
			fused := func() { require.NoError(b, gated[next].ForwardWith(y, x, linear.Call{Gated: true})) }
			b.Run(fmt.Sprintf("%dx%d/M=%d", half, k, m), func(b *testing.B) {
				b.ReportMetric(testkit.TimeRatio(b, apart, fused), "×-apart")
			})
		}
	}
}
