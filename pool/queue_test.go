package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/pool"
)

func brief(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestQueueKeepsOrderDepthAndEveryStep(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		queue, blocked := p.NewQueue(), make(chan struct{})
		var got, want []int
		for i := range 1024 {
			want = append(want, i)
			require.NoError(t, queue.Async(t.Context(), func() error {
				<-blocked
				got = append(got, i)
				return nil
			}))
		}
		require.ErrorIs(t, queue.Async(brief(t), func() error { return errExploded }), context.DeadlineExceeded)
		require.ErrorIs(t, queue.Synchronize(brief(t)), context.DeadlineExceeded)

		// A blocked step holds up neither the pool nor another queue.
		other := p.NewQueue()
		require.NoError(t, other.Async(t.Context(), func() error { return checkLoop(t, p, 9, p.Options().Threads) }))
		require.NoError(t, other.Synchronize(t.Context()))
		require.NoError(t, checkLoop(t, p, 9, p.Options().Threads))

		close(blocked)
		require.NoError(t, queue.Synchronize(t.Context()))
		assert.Equal(t, want, got)
	})
}

func TestFailureSkipsStepsUntilItIsReported(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		queue, other := p.NewQueue(), p.NewQueue()
		for _, fail := range []func() error{func() error { return errExploded }, func() error { explode(); return nil }} {
			ran := 0
			count := func() error { ran++; return nil }
			for _, step := range []func() error{count, fail, count, func() error { return errors.New("later") }} {
				require.NoError(t, queue.Async(t.Context(), step))
			}
			require.NoError(t, other.Synchronize(t.Context()))
			require.ErrorIs(t, queue.Synchronize(t.Context()), errExploded)
			assert.Equal(t, 1, ran)
			require.NoError(t, queue.Async(t.Context(), count))
			require.NoError(t, queue.Synchronize(t.Context()))
			assert.Equal(t, 2, ran)
		}
		require.ErrorContains(t, queue.Async(t.Context(), nil), "nil step")
	})
}

func TestCloseFinishesWhatIsQueued(t *testing.T) {
	forEachKind(t, func(t *testing.T, p *pool.Pool) {
		queue, ran := p.NewQueue(), 0
		for range 20 {
			require.NoError(t, queue.Async(t.Context(), func() error {
				time.Sleep(time.Millisecond)
				return p.For(1, func(_, _ int) { ran++ })
			}))
		}
		require.NoError(t, p.Close())
		assert.Equal(t, 20, ran)
		require.ErrorIs(t, queue.Async(t.Context(), func() error { return nil }), pool.ErrClosed)
		require.NoError(t, queue.Synchronize(t.Context()))
	})
}
