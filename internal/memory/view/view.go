// Package view is the inside of tensor.Matrix: a checked, strided view of memory
// that gives its address to the rest of packmul.
package view

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/packmul/packmul/internal/memory/mem"
)

// DType is an element type. Its values are those of tensor.DType.
type DType uint8

// The element types.
const (
	Float32 DType = iota
	BFloat16
	Float16
)

// Size returns the bytes in one element.
func (t DType) Size() int {
	if t == Float32 {
		return 4
	}
	return 2
}

func (t DType) String() string {
	if t > Float16 {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return [...]string{"float32", "bfloat16", "float16"}[t]
}

// MaxBytes bounds what packmul allocates for one matrix: 1 TiB, or what an int holds.
const MaxBytes = min(1<<40, math.MaxInt/2)

// Matrix views memory. Unless Err says otherwise, all its elements are in bounds.
type Matrix struct {
	data                 mem.Ptr
	rows, cols           int
	rowStride, colStride int // in elements
	fault                *fault
	dtype                DType
}

type fault struct{ reason string }

func (f *fault) Error() string { return f.reason }

// Over views the length elements at data.
func Over(dtype DType, rows, cols, rowStride, colStride int, data mem.Ptr, length int) Matrix {
	m := Matrix{data: data, rows: rows, cols: cols, rowStride: rowStride, colStride: colStride, dtype: dtype}
	switch {
	case rows < 0 || cols < 0:
		return m.failed("size %d×%d is negative", rows, cols)
	case rowStride < 0 || colStride < 0:
		return m.failed("strides (%d, %d) are negative", rowStride, colStride)
	case m.Empty():
		return m
	}
	down, across := product(rows-1, rowStride), product(cols-1, colStride)
	if down >= length || across >= length-down {
		return m.failed("%d×%d with strides (%d, %d) needs %.0f elements, but the slice has %d", rows, cols,
			rowStride, colStride, float64(rows-1)*float64(rowStride)+float64(cols-1)*float64(colStride)+1, length)
	}
	return m
}

// Dense views memory that the caller has sized for rows that are rowStride elements apart.
func Dense(dtype DType, rows, cols, rowStride int, data mem.Ptr) Matrix {
	return Matrix{data: data, rows: rows, cols: cols, rowStride: rowStride, colStride: 1, dtype: dtype}
}

// New returns a zeroed row-major matrix.
func New(dtype DType, rows, cols int) Matrix {
	m := Dense(dtype, rows, cols, cols, mem.Ptr{})
	switch {
	case dtype > Float16:
		return m.failed("%v is not an element type", dtype)
	case rows < 0 || cols < 0:
		return m.failed("size %d×%d is negative", rows, cols)
	case product(rows, cols) > MaxBytes/dtype.Size():
		return m.failed("%d×%d %v is past the limit of %d bytes", rows, cols, dtype, MaxBytes)
	}
	m.data = mem.Start(mem.Aligned(rows * cols * dtype.Size()))
	return m
}

// product multiplies sizes, and saturates instead of wrapping.
func product(a, b int) int {
	hi, lo := bits.Mul(uint(a), uint(b))
	if hi != 0 || lo > math.MaxInt {
		return math.MaxInt
	}
	return int(lo)
}

func (m Matrix) failed(format string, args ...any) Matrix {
	m.data, m.fault = mem.Ptr{}, &fault{fmt.Sprintf(format, args...)}
	return m
}

// Err says what is wrong with a bad view, and is nil for a good one.
func (m *Matrix) Err() error {
	if m.fault == nil {
		return nil
	}
	return m.fault
}

// Rows returns the number of rows.
func (m *Matrix) Rows() int { return m.rows }

// Cols returns the number of columns.
func (m *Matrix) Cols() int { return m.cols }

// DType returns the element type.
func (m *Matrix) DType() DType { return m.dtype }

// Strides returns the distances between rows and between columns, in elements.
func (m *Matrix) Strides() (row, col int) { return m.rowStride, m.colStride }

// RowBytes returns the distance between rows, in bytes.
func (m *Matrix) RowBytes() int { return m.rowStride * m.dtype.Size() }

// Empty reports whether m has no elements.
func (m *Matrix) Empty() bool { return m.rows == 0 || m.cols == 0 }

// HasDenseRows reports whether each row is a run of adjacent elements of the given type.
func (m *Matrix) HasDenseRows(dtype DType) bool {
	return m.dtype == dtype && (m.colStride == 1 || m.cols <= 1)
}

// Contiguous reports whether m is one row-major run of elements of the given type.
func (m *Matrix) Contiguous(dtype DType) bool {
	return m.dtype == dtype && m.Empty() || m.HasDenseRows(dtype) && (m.rowStride == m.cols || m.rows == 1)
}

// Aligned reports whether the elements lie at multiples of their size, as C expects.
func (m *Matrix) Aligned() bool { return m.data.Addr()%uintptr(m.dtype.Size()) == 0 }

// Ptr returns the address of element (i, j), which must exist.
func (m *Matrix) Ptr(i, j int) mem.Ptr {
	return m.data.Add((i*m.rowStride + j*m.colStride) * m.dtype.Size())
}

// Bytes returns the memory of a contiguous matrix.
func (m *Matrix) Bytes() []byte { return mem.Slice[byte](m.data, m.rows*m.cols*m.dtype.Size()) }

// At returns element (i, j), which must exist.
func (m *Matrix) At(i, j int) float32 {
	switch p := m.Ptr(i, j); m.dtype {
	case BFloat16:
		return WidenBF16(*mem.At[uint16](p))
	case Float16:
		return WidenF16(*mem.At[uint16](p))
	default:
		return *mem.At[float32](p)
	}
}

// Set rounds v into element (i, j), which must exist.
func (m *Matrix) Set(i, j int, v float32) {
	switch p := m.Ptr(i, j); m.dtype {
	case BFloat16:
		*mem.At[uint16](p) = NarrowBF16(v)
	case Float16:
		*mem.At[uint16](p) = NarrowF16(v)
	default:
		*mem.At[float32](p) = v
	}
}

// T returns the transposed view.
func (m Matrix) T() Matrix {
	m.rows, m.cols, m.rowStride, m.colStride = m.cols, m.rows, m.colStride, m.rowStride
	return m
}

// Slice returns the view of rows [i0, i1) and columns [j0, j1).
func (m Matrix) Slice(i0, i1, j0, j1 int) (s Matrix) {
	if m.fault != nil {
		return m
	}
	if i0 < 0 || i1 < i0 || i1 > m.rows || j0 < 0 || j1 < j0 || j1 > m.cols {
		return m.failed("slice [%d:%d, %d:%d] is outside a %d×%d matrix", i0, i1, j0, j1, m.rows, m.cols)
	}
	// Copying the whole of a struct that has just been changed would wait for every earlier store, a kernel's too.
	s.data, s.rows, s.cols, s.rowStride, s.colStride, s.dtype = m.data, i1-i0, j1-j0, m.rowStride, m.colStride, m.dtype
	if i0 < i1 && j0 < j1 {
		s.data = m.Ptr(i0, j0)
	}
	return s
}

// EveryNthRow returns the view of rows 0, n, 2n and so on.
func (m Matrix) EveryNthRow(n int) Matrix {
	m.rows, m.rowStride = (m.rows+n-1)/n, m.rowStride*n
	return m
}

// Heads returns the view of one row that has a row for each run of so many values.
func (m Matrix) Heads(row, size int) Matrix {
	m.data, m.rows, m.cols, m.rowStride = m.Ptr(row, 0), m.cols/size, size, size*m.colStride
	return m
}
