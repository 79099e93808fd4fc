package pool_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/topology"
	"github.com/packmul/packmul/pool"
)

func forEachKind(t *testing.T, test func(*testing.T, *pool.Pool)) {
	for name, opts := range map[string]pool.Options{
		"free":                    {Threads: 4},
		"free, asleep":            {Threads: 4, Poll: -1},
		"one thread":              {Threads: 1},
		"64 threads":              {Threads: 64, Poll: -1},
		"64 threads on a CPU set": {Threads: 64, CPUs: cpus.Allowed()},
		"CPU set":                 {Threads: 3, CPUs: cpus.Allowed()},
		"pinned":                  {Pin: true, Paused: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, testkit.Pool(t, opts)) })
	}
}

// checkLoop runs a loop, and checks that each item ran once, on a worker that nobody else was using.
func checkLoop(t *testing.T, p *pool.Pool, n, threads int) error {
	runs, busy := make([]int, n), make([]atomic.Bool, threads)
	err := p.For(n, func(i, worker int) {
		assert.False(t, busy[worker].Swap(true))
		runs[i]++
		busy[worker].Store(false)
	})
	for i := 0; err == nil && i < n; i++ {
		assert.Equal(t, 1, runs[i])
	}
	return err
}

// onEveryWorker holds each worker until all have come.
func onEveryWorker(t testing.TB, p *pool.Pool, body func(worker int)) error {
	t.Helper()
	var all sync.WaitGroup
	all.Add(p.Options().Threads)
	return p.For(p.Options().Threads, func(_, worker int) {
		all.Done()
		all.Wait()
		body(worker)
	})
}

func TestEachItemRunsOnceAsLoopsAlternateInSize(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for round := range 300 {
					assert.NoError(t, checkLoop(t, p, []int{2, 97, 0, 1, 3, 40}[round%6], p.Options().Threads))
				}
			})
		}
		wg.Wait()
	})
}

func TestOneProcessorIsEnough(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	assert.Equal(t, 1, testkit.Pool(t, pool.Options{}).Options().Threads)
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		for range 20 {
			require.NoError(t, onEveryWorker(t, p, func(int) {}))
		}
	})
}

func TestBusyPoolLetsOtherGoroutinesRunOnOneProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		if p.Options().Threads == 1 && !p.Options().Pin {
			t.Skip("the caller of a one-thread pool never waits, so this is up to the runtime's preemption")
		}
		for range 20 {
			var ran atomic.Bool
			go ran.Store(true)
			for calls := 0; !ran.Load(); calls++ {
				require.NoError(t, onEveryWorker(t, p, func(int) {}))
				require.Less(t, calls, 200)
			}
		}
	})
}

func TestForInsideFor(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		other := testkit.Pool(t, pool.Options{Threads: 2, CPUs: cpus.Allowed()})
		var count atomic.Int64
		nest := func(outer, middle, inner *pool.Pool) error {
			return outer.For(3, func(_, _ int) {
				assert.NoError(t, middle.For(3, func(_, _ int) {
					assert.NoError(t, inner.For(3, func(_, _ int) { count.Add(1) }))
				}))
			})
		}
		require.NoError(t, errors.Join(nest(p, p, p), nest(p, other, p)))
		assert.EqualValues(t, 54, count.Load())
	})
}

func explode() { panic(errExploded) }

var errExploded = errors.New("exploded")

func TestPanicComesBackWithItsStack(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		for culprit := range p.Options().Threads {
			err := onEveryWorker(t, p, func(worker int) {
				if worker == culprit {
					explode()
				}
			})
			require.ErrorIs(t, err, errExploded)
			require.ErrorContains(t, err, "pool_test.explode")
		}
		require.NoError(t, onEveryWorker(t, p, func(int) {}))
	})
}

func TestPoolOutlivesGoexit(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		var wg sync.WaitGroup
		// Where the caller is worker 0, its Goexit ends the caller, and For never returns.
		wg.Go(func() { _ = onEveryWorker(t, p, func(int) { runtime.Goexit() }) })
		wg.Wait()
		for culprit := 1; culprit < min(p.Options().Threads, 4); culprit++ {
			require.ErrorContains(t, onEveryWorker(t, p, func(worker int) {
				if worker == culprit {
					runtime.Goexit()
				}
			}), "Goexit")
		}
		queue := p.NewQueue()
		require.NoError(t, queue.Async(t.Context(), func() error { runtime.Goexit(); return nil }))
		require.ErrorContains(t, queue.Synchronize(t.Context()), "Goexit")
		require.NoError(t, onEveryWorker(t, p, func(int) {}))
	})
}

// occupy keeps all of the pool's threads busy with a loop until release is called.
func occupy(t testing.TB, p *pool.Pool) (release func()) {
	inside, leave := make(chan struct{}, p.Options().Threads), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, onEveryWorker(t, p, func(int) { inside <- struct{}{}; <-leave })) })
	<-inside
	return func() { close(leave); wg.Wait() }
}

func TestCallerOfABusyDefaultPoolDoesItsOwnWork(t *testing.T) {
	defer occupy(t, pool.Default())()
	require.NoError(t, checkLoop(t, pool.Default(), 10, 1))
}

func TestCloseWaitsForCallsInFlight(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		release, closed := occupy(t, p), make(chan error, 1)
		go func() { closed <- p.Close() }()
		assert.Never(t, func() bool { return len(closed) > 0 }, 30*time.Millisecond, time.Millisecond)
		release()
		require.NoError(t, <-closed)
		require.ErrorIs(t, p.For(1, func(_, _ int) {}), pool.ErrClosed)
	})
}

func TestDefaultIgnoresPauseAndClose(t *testing.T) {
	p := pool.Default()
	p.Pause()
	require.NoError(t, p.Close())
	assert.False(t, p.Options().Paused)
	require.NoError(t, checkLoop(t, p, 10, p.Options().Threads))
}

func TestWorkResumesAPausedPool(t *testing.T) {
	p := testkit.Pool(t, pool.Options{Paused: true})
	assert.True(t, p.Options().Paused)
	require.NoError(t, checkLoop(t, p, 10, p.Options().Threads))
	assert.False(t, p.Options().Paused)
}

func TestBadOptions(t *testing.T) {
	for want, opts := range map[string]pool.Options{
		"-1 threads": {Threads: -1}, "1 to 4096": {Threads: 1 << 20}, "Priority(9)": {Priority: 9}, "none of the CPUs": {CPUs: cpus.Of(8000)},
	} {
		_, err := pool.New(opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestReservingPoolsNeverShareACore(t *testing.T) {
	cores, threads := len(topology.Host().Cores), pool.Default().Options().Threads
	pools := make([]*pool.Pool, cores+8)
	var wg sync.WaitGroup
	for i := range pools {
		wg.Go(func() {
			var err error
			pools[i], err = pool.New(pool.Options{Threads: 1, Reserve: true})
			if err != nil {
				assert.ErrorIs(t, err, cpus.ErrExhausted)
			}
		})
	}
	wg.Wait()
	_, err := pool.New(pool.Options{})
	require.ErrorIs(t, err, cpus.ErrExhausted)
	assert.Equal(t, 1, pool.Default().Options().Threads)
	require.NoError(t, checkLoop(t, pool.Default(), 100, 1))

	var held []int
	for _, p := range pools {
		if p != nil {
			held = append(held, p.Options().CPUs.List()...)
			require.NoError(t, p.Close())
		}
	}
	if runtime.GOOS == "linux" {
		assert.ElementsMatch(t, cpus.Allowed().List(), held)
	}
	assert.Equal(t, cores, topology.Shared().FreeCores())
	assert.Equal(t, threads, pool.Default().Options().Threads)
}

func TestEveryOperationInRandomOrderLeaksNothing(t *testing.T) {
	require.NoError(t, onEveryWorker(t, pool.Default(), func(int) {}))
	goroutines := runtime.NumGoroutine()
	var slots [4]atomic.Pointer[pool.Pool]
	var wg sync.WaitGroup
	for seed := range uint64(8) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 400 {
				if err := randomOperation(t, random, &slots[random.IntN(len(slots))]); !errors.Is(err, pool.ErrClosed) && !errors.Is(err, cpus.ErrExhausted) {
					assert.NoError(t, err)
				}
			}
		})
	}
	wg.Wait()
	for i := range slots {
		if p := slots[i].Load(); p != nil {
			require.NoError(t, p.Close())
		}
	}
	assert.Equal(t, len(topology.Host().Cores), topology.Shared().FreeCores())
	assert.Eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines+2 }, 5*time.Second, time.Millisecond)
	assertNoPlacedThreads(t)
}

func randomOperation(t *testing.T, random *rand.Rand, slot *atomic.Pointer[pool.Pool]) error {
	p, coin := slot.Load(), func() bool { return random.IntN(3) == 0 }
	switch operation := random.IntN(12); {
	case p == nil || operation == 0:
		fresh, err := pool.New(pool.Options{
			Threads: []int{0, 1, 2, 3, 64}[random.IntN(5)], Pin: coin(), Reserve: coin(), Paused: coin(),
			Priority: pool.Priority(random.IntN(2)), Poll: time.Duration(random.IntN(3)-1) * 20 * time.Microsecond,
		})
		if old := slot.Swap(fresh); old != nil {
			return errors.Join(err, old.Close())
		}
		return err
	case operation == 1:
		return p.Close()
	case operation == 2:
		p.Pause()
	case operation == 3:
		p.Resume()
	case operation == 4:
		return checkLoop(t, pool.Default(), random.IntN(20), runtime.NumCPU())
	case operation < 8:
		queue := p.NewQueue()
		for range random.IntN(4) {
			if err := queue.Async(t.Context(), func() error { return checkLoop(t, p, 9, p.Options().Threads) }); err != nil {
				break
			}
		}
		assert.NoError(t, queue.Synchronize(t.Context()), "Close finishes what is queued")
	default:
		return checkLoop(t, p, random.IntN(20), p.Options().Threads)
	}
	return nil
}
