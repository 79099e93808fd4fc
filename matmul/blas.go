package matmul

import (
	"sync"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

// BLAS is gonum's float32 BLAS, with Sgemm and Sgemv on packmul and the default pool:
//
//	blas32.Use(matmul.BLAS{})
//
// As in the reference BLAS, a beta of 0 overwrites whatever the output held, and an
// alpha of 0 leaves the inputs unread. Bad arguments panic as they do in gonum.
// alpha multiplies the finished sums, so those must fit float32 without it.
type BLAS struct{ rest }

// rest is every other routine. It also gets the calls that packmul does not take,
// so it is gonum that panics on bad arguments and computes with overlapping ones.
type rest struct{ gonumFloat32 }

type gonumFloat32 = gonum.Implementation

var _ blas.Float32 = BLAS{}

// Sgemm computes
//
//	C = alpha·op(A)·op(B) + beta·C
//
// where op(A) is m×k, op(B) is k×n, and op transposes as tA and tB say.
func (impl BLAS) Sgemm(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int, b []float32, ldb int, beta float32, c []float32, ldc int) {
	left, leftOK := general(tA, m, k, a, lda)
	right, rightOK := general(tB, k, n, b, ldb)
	out, outOK := general(blas.NoTrans, m, n, c, ldc)
	if !leftOK || !rightOK || !outOK || check(&out, &left, &right) != nil {
		impl.rest.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
		return
	}
	update(out, left, right, alpha, beta)
}

// Sgemv computes
//
//	y = alpha·op(A)·x + beta·y
//
// where A is m×n, and op transposes it as tA says.
func (impl BLAS) Sgemv(tA blas.Transpose, m, n int, alpha float32, a []float32, lda int, x []float32, incX int, beta float32, y []float32, incY int) {
	outputs, inputs := m, n
	if tA != blas.NoTrans {
		outputs, inputs = n, m
	}
	matrix, ok := general(tA, outputs, inputs, a, lda)
	in, out := vector(inputs, x, incX), vector(outputs, y, incY)
	if !ok || incX == 0 || incY == 0 || check(&out, &matrix, &in) != nil {
		impl.rest.Sgemv(tA, m, n, alpha, a, lda, x, incX, beta, y, incY)
		return
	}
	// A negative increment runs through the same elements backwards, which no view does.
	if incX < 0 {
		buffer, _ := reversedInputs.Get().(*mem.Buffer)
		defer reversedInputs.Put(buffer)
		reversed := mem.Slice[float32](buffer.Room(4*inputs), inputs)
		for i := range reversed {
			reversed[i] = in.At(inputs-1-i, 0)
		}
		in = vector(inputs, reversed, 1)
	}
	if incY < 0 {
		reverse(&out)
		defer reverse(&out)
	}
	update(out, matrix, in, alpha, beta)
}

var reversedInputs = sync.Pool{New: func() any { return new(mem.Buffer) }}

// general views op(A), which is rows×cols. It reports false if that is empty, or if gonum would refuse it.
func general(op blas.Transpose, rows, cols int, data []float32, stride int) (view.Matrix, bool) {
	if op == blas.Trans || op == blas.ConjTrans {
		stored, ok := general(blas.NoTrans, cols, rows, data, stride)
		return stored.T(), ok
	}
	return view.Matrix(tensor.Strided(rows, cols, stride, 1, data)), op == blas.NoTrans && rows > 0 && cols > 0 && stride >= cols
}

func vector(n int, data []float32, increment int) view.Matrix {
	return view.Matrix(tensor.Strided(n, 1, max(increment, -increment), 1, data))
}

func reverse(column *view.Matrix) {
	for i, j := 0, column.Rows()-1; i < j; i, j = i+1, j-1 {
		first, last := mem.At[float32](column.Ptr(i, 0)), mem.At[float32](column.Ptr(j, 0))
		*first, *last = *last, *first
	}
}

// update computes c = alpha·a·b + beta·c, where c has dense rows.
func update(c, a, b view.Matrix, alpha, beta float32) {
	if beta != 1 && (beta != 0 || alpha == 0) {
		for i := range c.Rows() {
			if row := mem.Slice[float32](c.Ptr(i, 0), c.Cols()); beta == 0 {
				clear(row)
			} else {
				gonumFloat32{}.Sscal(len(row), beta, row, 1)
			}
		}
	}
	if alpha == 0 {
		return
	}
	p := engine.Product{Y: c, X: a, Accumulate: beta != 0}
	if alpha != 1 {
		p.Scale = alpha
	}
	if err := multiply(nil, &p, b); err != nil {
		panic(err) // PACKMUL_ISA is wrong, and BLAS has no errors
	}
}
