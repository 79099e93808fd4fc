package matmul_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/matmul"
)

// The promises about Mul are checked in internal/testing/conformance.

type arguments struct{ *rand.Rand }

func (r arguments) size() int { return r.IntN([]int{3, 20, 150}[r.IntN(3)]) }

// sometimes returns bad in one case of 40.
func (r arguments) sometimes(good, bad int) int {
	if r.IntN(40) == 0 {
		return bad
	}
	return good
}

func (r arguments) transpose() blas.Transpose {
	return blas.Transpose(r.sometimes(int([]blas.Transpose{blas.NoTrans, blas.Trans, blas.ConjTrans}[r.IntN(3)]), 0))
}

func (r arguments) factor() float32 { return []float32{0, 1, 1, -2, 0.5}[r.IntN(5)] }

// values are small integers, so that every order of summing them is exact.
func (r arguments) values(n int) []float32 {
	values := make([]float32, max(0, r.sometimes(n, n-1)))
	for i := range values {
		values[i] = float32(r.IntN(9) - 4)
	}
	return values
}

func (r arguments) matrix(op blas.Transpose, rows, cols int) (data []float32, stride int) {
	if op != blas.NoTrans {
		rows, cols = cols, rows
	}
	stride = r.sometimes(max(1, cols)+r.IntN(3), cols-1)
	return r.values((rows-1)*stride + cols), stride
}

func (r arguments) vector(n int) (data []float32, increment int) {
	increment = r.sometimes([]int{1, 1, 3, -1, -2}[r.IntN(5)], 0)
	return r.values((n-1)*max(increment, -increment) + 1), increment
}

// agree makes a call on both implementations, and compares the results and the panics.
func agree(t *testing.T, out []float32, call func(impl blas.Float32, out []float32)) (panicked bool) {
	var results [2]string
	for i, impl := range []blas.Float32{gonum.Implementation{}, matmul.BLAS{}} {
		func() {
			own := slices.Clone(out)
			defer func() {
				for j := range own {
					own[j] += 0 // the sign of a zero depends on the order
				}
				reason := recover()
				results[i], panicked = fmt.Sprint(reason, own), reason != nil
			}()
			call(impl, own)
		}()
	}
	require.Equal(t, results[0], results[1])
	return panicked
}

func TestBLASAgreesWithGonum(t *testing.T) {
	r, panics := arguments{rand.New(rand.NewPCG(1, 1))}, 0
	for range 400 {
		tA, tB, m, n, k, alpha, beta := r.transpose(), r.transpose(), r.sometimes(r.size(), -1), r.size(), r.size(), r.factor(), r.factor()
		a, lda := r.matrix(tA, m, k)
		b, ldb := r.matrix(tB, k, n)
		c, ldc := r.matrix(blas.NoTrans, m, n)
		if agree(t, c, func(impl blas.Float32, c []float32) { impl.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) }) {
			panics++
		}

		x, incX := r.vector(k)
		y, incY := r.vector(m)
		if tA != blas.NoTrans {
			m, k = k, m
		}
		agree(t, y, func(impl blas.Float32, y []float32) { impl.Sgemv(tA, m, k, alpha, a, lda, x, incX, beta, y, incY) })
	}
	assert.True(t, panics > 20 && panics < 200, "%d calls panicked", panics)
}

func TestZeroFactorsHideNaN(t *testing.T) {
	nan := float32(math.NaN())
	c := []float32{nan}
	matmul.BLAS{}.Sgemm(blas.NoTrans, blas.NoTrans, 1, 1, 1, 2, []float32{3}, 1, []float32{4}, 1, 0, c, 1)
	assert.Equal(t, []float32{24}, c)
	matmul.BLAS{}.Sgemv(blas.NoTrans, 1, 1, 0, []float32{nan}, 1, []float32{nan}, 1, 0.5, c, 1)
	assert.Equal(t, []float32{12}, c)
}

func TestSgemvWithNegativeIncrementsAllocatesNothing(t *testing.T) {
	a, x, y := []float32{1, 2, 3, 4}, []float32{10, 1}, make([]float32, 2)
	testkit.RequireNoAllocation(t, func() error {
		matmul.BLAS{}.Sgemv(blas.NoTrans, 2, 2, 1, a, 2, x, -1, 0, y, -1)
		return nil
	})
	require.Equal(t, []float32{43, 21}, y)
}
