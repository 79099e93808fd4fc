package conformance

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

func TestCacheRefusesWhatItCannotHold(t *testing.T) {
	_, err := nn.NewCache(0, 8, tensor.Float32)
	require.ErrorIs(t, err, linear.ErrShape)
	cache, m := newCache(t, 4, tensor.Float32), tensor.New(tensor.Float32, 3, 8)
	require.NoError(t, cache.Append(m, m))
	require.ErrorIs(t, cache.Append(m, between(m, 0, 2)), linear.ErrShape)
	require.ErrorIs(t, cache.Truncate(4), linear.ErrShape)
	huge := tensor.Strided(math.MaxInt, 8, 0, 0, []float32{1})
	require.ErrorIs(t, cache.Append(huge, huge), linear.ErrUnsupported)
	require.ErrorIs(t, nn.Attention{Heads: 4}.ForwardCached(m, m, cache), linear.ErrShape)
	require.Equal(t, 3, cache.Len())
	require.NoError(t, cache.Close())
	require.ErrorIs(t, cache.Append(m, m), linear.ErrClosed)
	require.ErrorIs(t, nn.Attention{Heads: 2}.ForwardCached(m, m, cache), linear.ErrClosed)
}

func TestCacheThatWasNotMade(t *testing.T) {
	for _, cache := range []*nn.Cache{nil, {}} {
		assert.Zero(t, cache.Len())
		assert.Zero(t, cache.Bytes())
		_, err := cache.Fork()
		assert.ErrorContains(t, err, "nn.NewCache")
		assert.ErrorContains(t, cache.DropBefore(0), "nn.NewCache")
	}
}

func TestAppendFollowsTheCap(t *testing.T) {
	cache, m := newCache(t, 4, tensor.Float32), tensor.New(tensor.Float32, 3, 8)
	t.Setenv(isa.Variable, "unknown")
	require.ErrorIs(t, cache.Append(m, m), linear.ErrUnsupported)
	require.Zero(t, cache.Len())
}

func TestAWindowBoundsItsCache(t *testing.T) {
	const window, tokenBytes = 512, 2 * 2 * 16 * 4
	a, cache := nn.Attention{Heads: 2, Causal: true, Window: window}, newCache(t, 16, tensor.Float32)
	x, y := seeded(28).uniformMatrix(1, 32), tensor.New(tensor.Float32, 1, 32)
	for range scaled(8192, 1400) {
		require.NoError(t, cache.Append(x, x))
		require.LessOrEqual(t, cache.Bytes(), int64(768*tokenBytes))
		require.NoError(t, a.ForwardCached(y, x, cache))
		require.NoError(t, cache.DropBefore(cache.Len()+1-window))
	}
	requireClose(t, rowsOf(x), y, "the mean of equal values")

	a.Window = 0
	require.ErrorContains(t, a.ForwardCached(y, x, cache), "has dropped its first")
	require.ErrorIs(t, cache.Truncate(1), linear.ErrShape)
	require.ErrorIs(t, cache.DropBefore(cache.Len()+1), linear.ErrShape)
	require.NoError(t, cache.Truncate(0))
	require.NoError(t, cache.Append(x, x))
	require.NoError(t, a.ForwardCached(y, x, cache))
}

// A lineage is a cache, and the rows of a table that it should hold.
type lineage struct {
	cache *nn.Cache
	rows  []int
}

// A family is forks that several goroutines take turns with. A head of 64 puts their blocks outside the heap, where a stale one faults.
type family struct {
	t     *testing.T
	table tensor.Matrix
	idle  chan lineage
}

func (f *family) gather(rows []int) tensor.Matrix {
	var values []float32
	for _, row := range rows {
		values = append(values, tensor.Data[float32](between(f.table, row, row+1))...)
	}
	return tensor.Of(len(rows), f.table.Cols(), values)
}

func (f *family) change(r source, l lineage) {
	switch r.IntN(5) {
	case 0:
		l.rows = l.rows[:pick(r, r.IntN(len(l.rows)+1), len(l.rows)&^255)]
		assert.NoError(f.t, l.cache.Truncate(len(l.rows)))
	case 1, 2:
		fork, err := l.cache.Fork()
		assert.NoError(f.t, err)
		f.keep(lineage{fork, slices.Clone(l.rows)})
	default:
		more := make([]int, pick(r, 1, 3, 200))
		for i := range more {
			more[i] = r.IntN(f.table.Rows())
		}
		assert.NoError(f.t, l.cache.Append(f.gather(more), f.gather(more)))
		l.rows = append(l.rows, more...)
	}
	a, q, all := nn.Attention{Heads: 2}, between(f.table, 0, 1), f.gather(l.rows)
	want, got := tensor.New(tensor.Float32, 1, q.Cols()), tensor.New(tensor.Float32, 1, q.Cols())
	assert.NoError(f.t, a.Forward(want, q, all, all))
	assert.NoError(f.t, a.ForwardCached(got, q, l.cache))
	assert.Equal(f.t, bitsOf(want), bitsOf(got))
	f.keep(l)
}

// keep closes the cache if there are enough others.
func (f *family) keep(l lineage) {
	select {
	case f.idle <- l:
	default:
		assert.NoError(f.t, l.cache.Close())
	}
}

func TestForksChangeInAnyOrder(t *testing.T) {
	f := &family{t: t, table: seeded(29).uniformMatrix(50, 128), idle: make(chan lineage, 8)}
	f.keep(lineage{cache: newCache(t, 64, tensor.Float32)})
	var wg sync.WaitGroup
	for seed := range 4 {
		wg.Go(func() {
			r := seeded(seed)
			for range scaled(200, 25) {
				f.change(r, <-f.idle)
			}
		})
	}
	wg.Wait()
	for len(f.idle) > 0 {
		require.NoError(t, (<-f.idle).cache.Close())
	}
}

func TestOneCacheIsReadForkedAndDroppedAtOnce(t *testing.T) {
	cache, x := newCache(t, 64, tensor.Float32), matrix(tensor.Float32, 100, 128, constant(0.5))
	require.NoError(t, cache.Append(x, x))
	var done atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		a, y := nn.Attention{Heads: 2, Window: 300}, tensor.New(tensor.Float32, 1, 128)
		for !done.Load() {
			fork, err := cache.Fork()
			assert.NoError(t, err)
			for _, c := range []*nn.Cache{cache, fork} {
				assert.NoError(t, a.ForwardCached(y, between(x, 0, 1), c))
				assert.InDelta(t, 0.5, y.At(0, 127), 1e-5)
			}
			assert.NoError(t, fork.Close())
		}
	})
	for range scaled(200, 20) {
		assert.NoError(t, cache.Append(x, x))
		assert.NoError(t, cache.DropBefore(cache.Len()-300))
	}
	done.Store(true)
	wg.Wait()
}

func TestAForkCopiesOnlyTheBlockThatItWritesTo(t *testing.T) {
	const blockBytes = 256 * 2 * 2 * 16 * 4
	cache, x := newCache(t, 16, tensor.Float32), tensor.New(tensor.Float32, 4000, 32)
	require.NoError(t, cache.Append(x, x))
	before := offheap.Held()
	fork, err := cache.Fork()
	require.NoError(t, err)
	defer fork.Close()
	require.NoError(t, fork.Append(between(x, 0, 1), between(x, 0, 1)))
	assert.EqualValues(t, 16*blockBytes, fork.Bytes())
	// What earlier tests dropped may be freed meanwhile.
	assert.LessOrEqual(t, offheap.Held()-before, int64(2*blockBytes))
}

func TestATrimmedCacheGivesTheSameBitsAndStillGrows(t *testing.T) {
	a, x := nn.Attention{Heads: 2, Causal: true}, seeded(29).uniformMatrix(600, 40)
	attend := func(cache *nn.Cache) []float32 {
		y := tensor.New(tensor.Float32, 1, 40)
		require.NoError(t, a.ForwardCached(y, between(x, 0, 1), cache))
		return tensor.Data[float32](y)
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16} {
		for _, tokens := range []int{1, 16, 30, 65, 250, 256, 300} {
			whole, trimmed := newCache(t, 20, dtype), newCache(t, 20, dtype)
			require.NoError(t, whole.Append(between(x, 0, tokens), between(x, 0, tokens)))
			require.NoError(t, trimmed.Append(x, x))
			require.NoError(t, trimmed.Truncate(tokens))
			require.NoError(t, trimmed.Trim())
			assert.LessOrEqual(t, trimmed.Bytes(), int64((tokens+64)*2*(20+32)*4))
			require.Equal(t, attend(whole), attend(trimmed))
			for _, cache := range []*nn.Cache{whole, trimmed} {
				require.NoError(t, cache.Truncate(tokens-1))
				require.NoError(t, cache.Append(between(x, 300, 600), between(x, 300, 600)))
			}
			require.Equal(t, attend(whole), attend(trimmed))
		}
	}
}
