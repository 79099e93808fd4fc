package conformance

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// checkMul holds a product to a layer's bound, and to its bits.
func (s subject) checkMul(t *testing.T, c tensor.Matrix, p problem) {
	t.Helper()
	before, want := floats(c), c.Convert(c.DType())
	require.NoError(t, matmul.Mul(c, p.x, p.w.T(), &matmul.Options{Accumulate: p.call.Accumulate, Pool: p.call.Pool}), "%v", p)
	layer := s.newLayer(t, p.w, nil, linear.Options{})
	require.NoError(t, errors.Join(layer.ForwardWith(want, p.x, p.call), layer.Close()))
	require.True(t, slices.Equal(bitsOf(want), bitsOf(c)), "Mul and Forward differ: %v", p)
	if c.Rows()*c.Cols()*p.x.Cols() < 1<<20 {
		s.compare(t, c, before, p)
	}
}

func TestRandomProducts(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, s subject) {
		pools := []*pool.Pool{nil, testkit.Pool(t, pool.Options{Threads: 1}), testkit.Pool(t, pool.Options{Threads: 5})}
		for seed := range scaled(600, 100) {
			r := seeded(seed)
			m, n, k := r.IntN(pick(r, 3, 14, 70)), r.IntN(pick(r, 6, 70, 300)), r.IntN(pick(r, 20, 70, 300))
			dtype := func() tensor.DType { return pick(r, tensor.Float32, pick(r, dtypes...)) }
			p := problem{call: linear.Call{Pool: pick(r, pools...), Accumulate: r.IntN(3) == 0}}
			p.x, _ = placed(r, dtype(), m, k)
			p.w, _ = placed(r, dtype(), n, k)
			if r.IntN(3) == 0 {
				p.w = tensor.New(dtype(), k, n).T()
			}
			c, whole := placed(r, dtype(), m, n)
			fill(p.x, r.uniform)
			fill(p.w, r.uniform)
			if p.call.Accumulate {
				fill(c, r.uniform)
			}
			s.checkMul(t, c, p)
			fill(c, constant(nan))
			require.False(t, slices.ContainsFunc(floats(whole), func(v float32) bool { return !math.IsNaN(float64(v)) }), "memory outside c was written")
		}
	})
}

// These reach each way of reading b: where it lies, packed by each task, and packed in one slab or several.
func TestLargeProducts(t *testing.T) {
	const tall, deep = tuning.BlockRows + 1, tuning.StreamDepth + 21
	shapes := [][3]int{{1, 2100, 50}, {3, 70, deep}, {11, 300, 300}, {13, 330, 1100}, {100, 3, 300}, {tall, 70, 33}}
	if !testing.Short() && !testkit.Race {
		shapes = append(shapes, [3]int{tall, tuning.SharedBytes/4/deep + 70, deep}, [3]int{tall, 5, 20000}, [3]int{4, 4300, 1100})
	}
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, s subject) {
		r := seeded(14)
		for i, shape := range shapes {
			m, n, k := shape[0], shape[1], shape[2]
			for _, dtype := range dtypes[:max(1, min(len(dtypes), 8-i))] {
				for _, w := range []tensor.Matrix{matrix(dtype, n, k, r.uniform), matrix(dtype, k, n, r.uniform).T()} {
					s.checkMul(t, tensor.New(tensor.Float32, m, n), problem{w: w, x: matrix(pick(r, dtypes...), m, k, r.uniform)})
				}
			}
		}
	})
}

func TestBadProductsLeaveCUntouched(t *testing.T) {
	data := vector(16, seeded(1).uniform)
	c, other, before := tensor.Of(4, 4, data), tensor.New(tensor.Float32, 4, 4), slices.Clone(data)
	for want, err := range map[string]error{
		"b must have 3 rows": matmul.Mul(c, other.Slice(0, 4, 0, 3), other, nil),
		"a·b is 3×4":         matmul.Mul(c, other.Slice(0, 3, 0, 4), other, nil),
		"b is a bad view":    matmul.Mul(c, other, tensor.Of(4, 4, data[1:]), nil),
	} {
		require.ErrorIs(t, err, linear.ErrShape)
		require.ErrorContains(t, err, want)
	}
	require.ErrorIs(t, matmul.Mul(c, c, other, nil), linear.ErrOverlap)
	require.ErrorIs(t, matmul.Mul(c, other, c.T(), nil), linear.ErrOverlap)
	require.ErrorIs(t, matmul.Mul(tensor.Strided(4, 4, 0, 1, data), other, other, nil), linear.ErrOverlap)
	closed := testkit.Pool(t, pool.Options{})
	require.NoError(t, closed.Close())
	require.ErrorIs(t, matmul.Mul(c, other, other, &matmul.Options{Pool: closed}), pool.ErrClosed)
	require.Equal(t, before, data)
}

func TestWarmMulAllocatesNothing(t *testing.T) {
	for _, m := range []int{1, 20, tuning.BlockRows + 1} {
		for _, b := range []tensor.Matrix{tensor.New(tensor.Float32, 90, 301), tensor.New(tensor.Float16, 301, 90).T()} {
			c, a := tensor.New(tensor.Float32, m, 301), tensor.New(tensor.BFloat16, m, 90)
			testkit.RequireNoAllocation(t, func() error { return matmul.Mul(c, a, b, &matmul.Options{Accumulate: true}) })
		}
	}
}

func TestMulInsideForAndAsync(t *testing.T) {
	r := seeded(15)
	a, b := matrix(tensor.Float16, tuning.BlockRows+1, 40, r.integer), matrix(tensor.Float32, 500, 40, r.integer)
	proof := project(b, nil)
	for _, opts := range []pool.Options{{Threads: 3}, {Threads: 3, Pin: true}} {
		p := testkit.Pool(t, opts)
		insideForAndAsync(t, p, func() {
			c := tensor.New(tensor.Float32, a.Rows(), b.Rows())
			assert.NoError(t, matmul.Mul(c, a, b.T(), &matmul.Options{Pool: p}))
			assert.Equal(t, -1, proof.wrongRow(c, a, false))
		})
	}
}
