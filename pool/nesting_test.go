package pool_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/loadgen"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A nesting is random trees of For, Forward and steps, over pools of every kind.
type nesting struct {
	t      *testing.T
	pools  []*pool.Pool
	layer  *linear.Layer
	leaves atomic.Int64
}

func newNesting(t *testing.T) *nesting { return newNestingOn(t, 3) }

func newNestingOn(t *testing.T, threads int) *nesting {
	layer, err := linear.New(tensor.New(tensor.Float32, 256, 256), nil, nil)
	require.NoError(t, err)
	return &nesting{t: t, layer: layer, pools: []*pool.Pool{
		pool.Default(), testkit.Pool(t, pool.Options{Threads: threads}),
		testkit.Pool(t, pool.Options{Threads: 2, Pin: true}), testkit.Pool(t, pool.Options{Threads: threads, CPUs: cpus.Allowed()}),
	}}
}

func (n *nesting) forward(p *pool.Pool) {
	y, x := tensor.New(tensor.Float32, 8, 256), tensor.New(tensor.Float32, 8, 256)
	assert.NoError(n.t, n.layer.ForwardWith(y, x, linear.Call{Pool: p}))
	n.leaves.Add(1)
}

func (n *nesting) run(seed uint64, depth int) {
	random := rand.New(rand.NewPCG(seed, 0))
	p, base := n.pools[random.IntN(len(n.pools))], random.Uint64()
	child := func(i, _ int) { n.run(base+uint64(i), depth-1) }
	switch {
	case depth == 0:
		n.forward(p)
	case random.IntN(3) > 0:
		assert.NoError(n.t, p.For(3, child))
	default:
		assert.NoError(n.t, inSteps(n.t, p, 3, func(i int) error { child(i, 0); return nil }))
	}
}

// inSteps runs each step on a queue of its own, and waits for all.
func inSteps(t *testing.T, p *pool.Pool, count int, step func(i int) error) (err error) {
	queues := make([]*pool.Queue, count)
	for i := range queues {
		queues[i] = p.NewQueue()
		err = errors.Join(err, queues[i].Async(t.Context(), func() error { return step(i) }))
	}
	for _, queue := range queues {
		err = errors.Join(err, queue.Synchronize(t.Context()))
	}
	return err
}

func TestRandomNestingsFinish(t *testing.T) {
	for _, threads := range []int{2, 3, 64} {
		n := newNestingOn(t, threads)
		var wg sync.WaitGroup
		for caller := range uint64(3) {
			wg.Go(func() {
				for seed := range uint64(15) {
					n.run(100*caller+seed, 4)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(t, 3*15*81, n.leaves.Load())
	}
}

func TestFreeHelperCallsBackIntoAPinnedPool(t *testing.T) {
	n := newNesting(t)
	free, pinned := n.pools[1], n.pools[2]
	require.NoError(t, pinned.For(1, func(_, _ int) {
		assert.NoError(t, onEveryWorker(t, free, func(int) { n.forward(pinned) }))
	}))
	assert.EqualValues(t, 3, n.leaves.Load())
}

func TestAnyNumberOfStepsWaitForChildQueues(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		var ran atomic.Int64
		require.NoError(t, inSteps(t, p, 40, func(int) error {
			time.Sleep(time.Millisecond)
			return inSteps(t, p, 1, func(int) error { ran.Add(1); return nil })
		}))
		assert.EqualValues(t, 40, ran.Load())
	})
}

func TestTrueCyclesAreNamed(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		ctx, queue := t.Context(), p.NewQueue()
		own := func(int) error { return queue.Synchronize(ctx) }
		for _, step := range []func() error{
			func() error { return own(0) },
			func() error { return inSteps(t, pool.Default(), 1, own) },
			func() error {
				errs := make([]error, p.Options().Threads)
				return errors.Join(onEveryWorker(t, p, func(worker int) { errs[worker] = own(0) }), errors.Join(errs...))
			},
			func() (err error) {
				for err == nil {
					err = queue.Async(ctx, func() error { return nil })
				}
				return err
			},
		} {
			// Another waiter could take the queue's error, so the step reports its own.
			result := make(chan error, 1)
			require.NoError(t, queue.Async(ctx, func() error { result <- step(); return nil }))
			require.ErrorContains(t, <-result, "cycle of waits")
			require.NoError(t, queue.Synchronize(ctx))
		}
	})
}

func TestZeroValuesSayToUseNew(t *testing.T) {
	var p pool.Pool
	var layer linear.Layer
	step, m := func() error { return nil }, tensor.New(tensor.Float32, 1, 256)
	_, newErr := linear.New(m, nil, &linear.Options{Pool: &p})
	_, runErr := new(loadgen.Test).Run(t.Context())
	p.Pause()
	p.Resume()
	assert.Zero(t, p.Options().Threads)
	for i, err := range []error{
		p.For(1, nil), p.Close(), p.NewQueue().Async(t.Context(), step), new(pool.Queue).Async(t.Context(), step),
		new(pool.Queue).Synchronize(t.Context()), newErr, layer.Close(), layer.Forward(m, m), errors.New(layer.Info().Reason),
		newNesting(t).layer.ForwardWith(tensor.New(tensor.Float32, 1, 256), m, linear.Call{Pool: &p}),
		runErr, new(loadgen.Test).RegisterIssueQueryThread(t.Context()),
	} {
		assert.ErrorContains(t, err, ".New", "case %d", i)
	}
}

func TestDefaultPoolFollowsGOMAXPROCS(t *testing.T) {
	most := pool.Default().Options().Threads
	if os.Getenv("GOMAXPROCS") != "1" && most < 2 {
		t.Skip("this needs two cores")
	}
	if testkit.InChild(t, "GOMAXPROCS=1") {
		require.Equal(t, 1, most)
		runtime.GOMAXPROCS(2)
		require.Equal(t, 2, pool.Default().Options().Threads)
		require.NoError(t, onEveryWorker(t, pool.Default(), func(int) {}))
	}
}
