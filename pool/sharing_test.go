package pool_test

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
)

// keepBusy runs a loop that has items left until stop is called, and returns once that has begun.
func keepBusy(t *testing.T, run func(n int, body func(i, worker int)) error) (stop func()) {
	var stopped atomic.Bool
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	var wg sync.WaitGroup
	wg.Go(func() {
		assert.ErrorIs(t, run(math.MaxInt, func(_, _ int) {
			begin()
			time.Sleep(50 * time.Microsecond)
			if stopped.Load() {
				explode()
			}
		}), errExploded)
	})
	<-begun
	return func() { stopped.Store(true); wg.Wait() }
}

func TestThreadsThatFallIdleJoinALoopThatBeganWhileTheyWereBusy(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		release := occupy(t, p)
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, onEveryWorker(t, p, func(int) {})) })
		time.Sleep(5 * time.Millisecond)
		release()
		wg.Wait()
	})
}

func TestAShortLoopEndsDuringAnEndlessOne(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		// Only the helpers run another caller's bodies, and one pinned thread has none.
		isLonePinnedThread := p.Options().Threads == 1 && p.Options().Pin
		for _, long := range []func(int, func(i, worker int)) error{p.For, crew.Of(p).Compute} {
			stop := keepBusy(t, long)
			for _, n := range []int{1, 2, 100} {
				var ran atomic.Int64
				require.NoError(t, crew.Of(p).Compute(n, func(_, _ int) { ran.Add(1) }))
				assert.EqualValues(t, n, ran.Load())
				if !isLonePinnedThread {
					require.NoError(t, checkLoop(t, p, n, p.Options().Threads))
				}
			}
			stop()
		}
	})
}

func TestOnePinnedThreadSharesItselfAmongLayerCalls(t *testing.T) {
	c := crew.Of(testkit.Pool(t, pool.Options{Threads: 1, Pin: true}))
	defer keepBusy(t, c.Compute)()
	sum := 0
	require.NoError(t, c.Compute(100, func(i, worker int) { sum += i + worker }))
	assert.Equal(t, 4950, sum)
}

func TestAShortLoopGetsHelpFromAnEndlessOne(t *testing.T) {
	p := testkit.Pool(t, pool.Options{Threads: 4})
	defer keepBusy(t, p.For)()
	require.NoError(t, onEveryWorker(t, p, func(int) {}))
}

func TestNarrowLoopsTogetherFillAWidePool(t *testing.T) {
	const callers = 5
	p := testkit.Pool(t, pool.Options{Threads: 1 + callers, Poll: -1})
	var wg, all sync.WaitGroup
	all.Add(2 * callers)
	for range callers {
		wg.Go(func() {
			assert.NoError(t, p.For(2, func(_, worker int) {
				assert.Less(t, worker, 2)
				all.Done()
				all.Wait()
			}))
		})
	}
	wg.Wait()
}

func TestHundredsOfLoopsAtOnce(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		release := occupy(t, p)
		var ran atomic.Int64
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() {
				assert.NoError(t, p.For(5, func(i, _ int) { ran.Add(int64(i)); time.Sleep(10 * time.Microsecond) }))
			})
		}
		time.Sleep(5 * time.Millisecond)
		release()
		wg.Wait()
		assert.EqualValues(t, 200*10, ran.Load())
	})
}
