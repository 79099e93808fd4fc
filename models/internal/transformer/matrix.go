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

// An inputBuffer is a Buffer that can also hold bfloat16.
type inputBuffer struct {
	Buffer
	halves []tensor.BF16
}

// layerInput returns a matrix that only layers will read, in the form in which they read it with no copy.
func (p *Pass) layerInput(b *inputBuffer, rows, cols int) tensor.Matrix {
	const collidingValues, spareValues = 1024, 32 // rows that lie so far apart share their cache sets
	stride := cols
	if cols%collidingValues == 0 && !p.UsesOneDNN() {
		stride += spareValues
	}
	if !p.layers().readBF16 {
		return columns(b.Matrix(rows, stride), 0, cols)
	}
	b.halves = slices.Grow(b.halves[:0], rows*stride)[:rows*stride]
	return tensor.Strided(rows, cols, stride, 1, b.halves)
}
