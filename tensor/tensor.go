// Package tensor gives packmul its element types and strided matrix views.
package tensor

import (
	"fmt"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// DType is the type of a matrix's elements.
type DType uint8

// The element types.
const (
	Float32 DType = iota
	BFloat16
	Float16
)

// String returns "float32", "bfloat16" or "float16".
func (t DType) String() string { return view.DType(t).String() }

// BF16 holds the bits of a bfloat16.
type BF16 uint16

// F16 holds the bits of an IEEE 754 half-precision number.
type F16 uint16

// Element is a Go type that a matrix can hold.
type Element interface{ float32 | BF16 | F16 }

func dtypeOf[T Element]() view.DType {
	switch any(*new(T)).(type) {
	case BF16:
		return view.BFloat16
	case F16:
		return view.Float16
	}
	return view.Float32
}

// Matrix is a small value that views memory and never copies it. The zero value is 0×0.
//
// Making a bad view (a short slice, a negative size or stride) does not panic:
// the call that uses it gets an error, as it does for any view made from it.
type Matrix view.Matrix

func (m *Matrix) view() *view.Matrix { return (*view.Matrix)(m) }

// Of views data as a row-major matrix.
func Of[T Element](rows, cols int, data []T) Matrix { return Strided(rows, cols, cols, 1, data) }

// Strided views data as the matrix whose element (i, j) is data[i*rowStride+j*colStride].
func Strided[T Element](rows, cols, rowStride, colStride int, data []T) Matrix {
	return Matrix(view.Over(dtypeOf[T](), rows, cols, rowStride, colStride, mem.Start(data), len(data)))
}

// New returns a zeroed row-major matrix. A size past 1 TiB gives a bad view.
func New(dtype DType, rows, cols int) Matrix { return Matrix(view.New(view.DType(dtype), rows, cols)) }

// Data returns the memory that m views. It is nil unless m is contiguous, row-major and of type T.
func Data[T Element](m Matrix) []T {
	v := m.view()
	if v.Err() != nil || !v.Contiguous(dtypeOf[T]()) {
		return nil
	}
	if v.Empty() {
		return []T{}
	}
	return mem.Slice[T](v.Ptr(0, 0), v.Rows()*v.Cols())
}

// Rows returns the number of rows.
func (m Matrix) Rows() int { return m.view().Rows() }

// Cols returns the number of columns.
func (m Matrix) Cols() int { return m.view().Cols() }

// DType returns the element type.
func (m Matrix) DType() DType { return DType(m.view().DType()) }

// Strides returns the distances between rows and between columns, in elements.
func (m Matrix) Strides() (row, col int) { return m.view().Strides() }

// At returns element (i, j). Like indexing a slice, it panics if there is no
// such element, and a bad view has none.
func (m Matrix) At(i, j int) float32 {
	if err := m.view().Err(); err != nil {
		panic("tensor: At on a bad view: " + err.Error())
	}
	if i < 0 || i >= m.Rows() || j < 0 || j >= m.Cols() {
		panic(fmt.Sprintf("tensor: At(%d, %d) is outside a %d×%d matrix", i, j, m.Rows(), m.Cols()))
	}
	return m.view().At(i, j)
}

// T returns the transposed view of the same memory.
func (m Matrix) T() Matrix { return Matrix(m.view().T()) }

// Slice returns the view of rows [i0, i1) and columns [j0, j1). Bounds outside m give a bad view.
func (m Matrix) Slice(i0, i1, j0, j1 int) Matrix { return Matrix(m.view().Slice(i0, i1, j0, j1)) }

// Convert returns a contiguous copy of m, rounded to nearest even.
func (m Matrix) Convert(dtype DType) Matrix {
	if m.view().Err() != nil {
		return m
	}
	converted := New(dtype, m.Rows(), m.Cols())
	if converted.view().Err() == nil {
		convert(converted, m)
	}
	return converted
}
