package conformance

import (
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func TestBadCallsLeaveYUntouched(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(8)
		layer := s.newLayer(t, matrix(tensor.Float32, 4, 6, r.integer), nil, linear.Options{})
		data := vector(100, r.uniform)
		whole := tensor.Of(10, 10, data)
		x, y, before := tensor.New(tensor.Float32, 3, 6), tensor.Of(3, 4, data), bitsOf(whole)
		for name, c := range map[string]struct {
			y, x    tensor.Matrix
			want    error
			message string
		}{
			"x too narrow":       {y, tensor.New(tensor.Float32, 3, 5), linear.ErrShape, "3×5"},
			"weights transposed": {y, tensor.New(tensor.Float32, 3, 4), linear.ErrShape, "weight.T()"},
			"y too wide":         {tensor.Of(3, 5, data), x, linear.ErrShape, "must be 3×4"},
			"y too short":        {tensor.Of(2, 4, data), x, linear.ErrShape, "must be 3×4"},
			"zero values":        {tensor.Matrix{}, tensor.Matrix{}, linear.ErrShape, "0×0"},
			"short y":            {tensor.Of(3, 4, data[:11]), x, linear.ErrShape, "needs 12 elements, but the slice has 11"},
			"short x":            {y, tensor.Of(3, 6, []tensor.F16{1}), linear.ErrShape, "x is a bad view"},
			"negative size":      {y, tensor.Of(-3, 6, data), linear.ErrShape, "negative"},
			"negative stride":    {tensor.Strided(3, 4, -4, 1, data), x, linear.ErrShape, "negative"},
			"wrapping stride":    {tensor.Strided(3, 4, math.MaxInt/2+1, 1, data), x, linear.ErrShape, "bad view"},
			"slice outside":      {whole.Slice(8, 11, 0, 4), x, linear.ErrShape, "outside"},
			"y on x":             {y, tensor.Of(3, 6, data), linear.ErrOverlap, "with x"},
			"one shared element": {y, tensor.Of(3, 6, data[11:]), linear.ErrOverlap, "with x"},
			"crossing blocks":    {whole.Slice(0, 3, 0, 4), whole.Slice(2, 5, 3, 9), linear.ErrOverlap, "with x"},
			"y repeats a row":    {tensor.Strided(3, 4, 0, 1, data), x, linear.ErrOverlap, "itself"},
			"y's rows overlap":   {tensor.Strided(3, 4, 3, 1, data), x, linear.ErrOverlap, "itself"},
		} {
			err := layer.Forward(c.y, c.x)
			require.ErrorIs(t, err, c.want, name)
			require.ErrorContains(t, err, c.message, name)
		}

		closedPool := testkit.Pool(t, pool.Options{})
		require.NoError(t, closedPool.Close())
		require.ErrorIs(t, layer.ForwardWith(y, x, linear.Call{Pool: closedPool}), pool.ErrClosed)
		require.NoError(t, layer.Close())
		require.ErrorIs(t, layer.Forward(y, x), linear.ErrClosed)
		require.Equal(t, before, bitsOf(whole))
	})
}

func TestColumnBlocksOfOneMatrixShareNothing(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(9)
		whole := matrix(tensor.Float32, 9, 50, r.integer)
		p := problem{w: matrix(tensor.Float32, 30, 20, r.integer), x: whole.Slice(0, 9, 0, 20), exact: true}
		s.check(t, s.newLayer(t, p.w, nil, linear.Options{}), whole.Slice(0, 9, 20, 50), p)
	})
}

func TestNewKeepsNeitherWeightNorBias(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(10)
		w, bias := matrix(tensor.Float32, 64, 64, r.integer), vector(64, r.integer)
		layer, proof := s.newLayer(t, w, bias, linear.Options{}), project(w, bias)
		fill(w, constant(nan))
		clear(bias)
		x, y := matrix(tensor.Float32, 1, 64, r.integer), tensor.New(tensor.Float32, 1, 64)
		require.NoError(t, layer.Forward(y, x))
		require.Equal(t, -1, proof.wrongRow(y, x, false))
	})
}

func TestConcurrentCallsAndClose(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(11)
		n, k := scaled(500, 100), scaled(300, 50)
		w, bias := matrix(tensor.Float32, n, k, r.integer), vector(n, r.integer)
		layer, proof := s.newLayer(t, w, bias, linear.Options{}), project(w, bias)
		pools := []*pool.Pool{nil, testkit.Pool(t, pool.Options{Threads: 3}), testkit.Pool(t, pool.Options{Threads: 2, CPUs: cpus.Allowed()})}

		var warm, done sync.WaitGroup
		for caller := range 16 {
			warm.Add(1)
			done.Go(func() {
				r, warmed := seeded(caller), sync.OnceFunc(warm.Done)
				defer warmed()
				for call := 0; ; call++ {
					m := 1 + r.IntN(20)
					x, y := matrix(pick(r, dtypes...), m, k, r.integer), tensor.New(tensor.Float32, m, n)
					err := layer.ForwardWith(y, x, linear.Call{Pool: pick(r, pools...)})
					if errors.Is(err, linear.ErrClosed) || !assert.NoError(t, err) || !assert.Equal(t, -1, proof.wrongRow(y, x, false)) {
						return
					}
					if call == 5 {
						warmed()
					}
				}
			})
		}
		warm.Wait()
		require.NoError(t, layer.Close())
		done.Wait()
		require.Zero(t, layer.Info().PackedBytes)
	})
}

func TestForwardInsideForAndAsync(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(12)
		w, x := matrix(tensor.Float32, 200, 200, r.integer), matrix(tensor.Float32, 20, 200, r.integer)
		proof := project(w, nil)
		for _, opts := range []pool.Options{{Threads: 3}, {Threads: 3, Pin: true}} {
			p := testkit.Pool(t, opts)
			layer := s.newLayer(t, w, nil, linear.Options{Pool: p})
			insideForAndAsync(t, p, func() {
				y := tensor.New(tensor.Float32, 20, 200)
				assert.NoError(t, layer.Forward(y, x))
				assert.Equal(t, -1, proof.wrongRow(y, x, false))
			})
		}
	})
}

func insideForAndAsync(t *testing.T, p *pool.Pool, call func()) {
	queue := p.NewQueue()
	require.NoError(t, queue.Async(t.Context(), func() error {
		call()
		return p.For(6, func(_, _ int) { call() })
	}))
	require.NoError(t, p.For(6, func(_, _ int) { call() }))
	require.NoError(t, queue.Synchronize(t.Context()))
}

func TestWarmCallAllocatesNothing(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, dtype := range dtypes {
			for _, m := range []int{1, 20} {
				layer := s.newLayer(t, tensor.New(dtype, 100, 301), make([]float32, 100), linear.Options{Activation: linear.GELU})
				x, y := tensor.New(dtype, m, 301), tensor.New(dtype, m, 100)
				for _, p := range []*pool.Pool{nil, testkit.Pool(t, pool.Options{Pin: true})} {
					testkit.RequireNoAllocation(t, func() error { return layer.ForwardWith(y, x, linear.Call{Pool: p}) })
				}
			}
		}
	})
}

func TestPackedSize(t *testing.T) {
	forSubjectsThat(t, subject.isPlain, func(t *testing.T, s subject) {
		for _, dtype := range dtypes {
			for _, shape := range [][2]int{{1, 1}, {64, 64}, {10, 500}, {1023, 491}} {
				info := s.newLayer(t, tensor.New(dtype, shape[0], shape[1]), nil, linear.Options{}).Info()
				size := 4
				if s.math != arithmetic.Float32 || dtype != tensor.Float32 && !strings.Contains(info.Reason, " float32 weights") {
					size = 2
				}
				padded := (shape[0] + 63) / 64 * 64 * ((shape[1] + 63) / 64 * 64) * size
				if s.isInt16() { // with the scales of a last block, and the gains
					padded += 8*(shape[0]+63) + 4*(shape[1]+15)
				}
				require.LessOrEqual(t, float64(info.PackedBytes), 1.05*float64(padded), "%v %v", shape, dtype)
				require.GreaterOrEqual(t, info.PackedBytes, int64(shape[0]*shape[1]*size))
				require.Equal(t, 1, info.Packs)
			}
		}
	})
}

func TestDroppedLayersAreFreed(t *testing.T) {
	if testing.Short() {
		t.Skip("packing this much is too slow for -short")
	}
	forSubjectsThat(t, subject.isPlain, func(t *testing.T, s subject) {
		const layers, bytes = 24, 16 << 20
		w := matrix(tensor.Float32, 2048, 2048, constant(1))
		debug.FreeOSMemory()
		before := testkit.ResidentBytes(t)
		for range layers {
			_, err := linear.New(w, nil, s.exact().options(linear.Options{}))
			require.NoError(t, err)
		}
		require.Eventually(t, func() bool {
			runtime.GC()
			return testkit.ResidentBytes(t)-before < layers*bytes/4
		}, 20*time.Second, 10*time.Millisecond)
	})
}
