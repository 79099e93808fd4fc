package transformer

import (
	"slices"

	"github.com/packmul/packmul/tensor"
)

// A Buffer is memory for a matrix, which is reused.
type Buffer []float32

// Matrix views the buffer, with no particular content.
func (b *Buffer) Matrix(rows, cols int) tensor.Matrix {
	*b = slices.Grow((*b)[:0], rows*cols)[:rows*cols]
	return tensor.Of(rows, cols, *b)
}

// Rows views some of a matrix's rows.
func Rows(m tensor.Matrix, first, count int) tensor.Matrix {
	return m.Slice(first, first+count, 0, m.Cols())
}

// Row returns a row of a contiguous float32 matrix.
func Row(m tensor.Matrix, i int) []float32 { return tensor.Data[float32](Rows(m, i, 1)) }

func columns(m tensor.Matrix, first, count int) tensor.Matrix {
	return m.Slice(0, m.Rows(), first, first+count)
}
