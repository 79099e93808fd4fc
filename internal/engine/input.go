package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// rowsAt is rows, or units of interleaved rows, that are so many bytes apart.
type rowsAt struct {
	first  mem.Ptr
	stride int
}

func (r rowsAt) at(row, bytes int) mem.Ptr { return r.first.Add(row*r.stride + bytes) }

// canRead reports whether a kernel's tiles can read x where it lies.
func canRead(g *kernel.Gemm, x *view.Matrix) bool {
	return g.RowUnit == 1 && !g.HasIntegers() && x.HasDenseRows(g.Input()) && x.Cols()&(g.Step-1) == 0
}

// inputBytes returns the size of so many values of k, in a unit of packed rows.
func inputBytes(g *kernel.Gemm, depth int) int {
	if g.HasIntegers() {
		return g.RowUnit * recordBytes(depth)
	}
	return depth * g.RowUnit * g.Input().Size()
}

// inputDepth rounds up to what interleaving takes at a time, which is whole steps too.
func inputDepth(depth int) int { return roundUp(depth, rows.StripUnitBytes/2) }

// inputStride has a spare cache line, which keeps the rows out of each other's cache sets.
func inputStride(g *kernel.Gemm, depth int) int {
	return roundUp(inputBytes(g, inputDepth(depth)), mem.CacheLine) + mem.CacheLine
}

// inputIn returns room for x as the kernel reads it.
func inputIn(buffer *mem.Buffer, g *kernel.Gemm, height, depth int) rowsAt {
	stride := inputStride(g, depth)
	return rowsAt{buffer.Room(CeilDiv(height, g.RowUnit) * stride), stride}
}

// packInput converts the columns of x from k0 on for a kernel, and completes its last step with zeros.
func (s *Scratch) packInput(o *Operand, dst rowsAt, x view.Matrix, k0 int) {
	switch {
	case o.Order == kernel.SplitIntegers:
		s.roundPairs(o, dst, &x, o.Gains()[k0:])
	case o.HasIntegers():
		s.round(o, dst, &x, o.Gains()[k0:])
	case o.gemm.RowUnit == 1:
		s.convertInput(o, dst, x)
	default:
		s.interleaveInput(o, dst, x)
	}
}

// interleaveInput converts a strip of x at a time, and packs it in pairs of rows.
func (s *Scratch) interleaveInput(o *Operand, dst rowsAt, x view.Matrix) {
	const pieceBytes = 2 << 10
	size := o.gemm.Input().Size()
	piece := pieceBytes / size
	strip, a := rowsAt{s.floats.Room(rows.StripRows * pieceBytes), pieceBytes}, &s.Rows.Spread
	interleave := o.routines().InterleaveQuads
	for top := 0; top < x.Rows(); top += rows.StripRows {
		for k := 0; k < x.Cols(); k += piece {
			part := x.Slice(top, min(top+rows.StripRows, x.Rows()), k, min(k+piece, x.Cols()))
			s.convertInput(o, strip, part)
			*a = rows.Spread{Pieces: 1, Bytes: size * inputDepth(part.Cols())}
			for row := 0; row < part.Rows(); row += 2 {
				a.Src, a.Dst = strip.at(row, 0), dst.at((top+row)/2, inputBytes(o.gemm, k))
				a.Second = min(1, part.Rows()-1-row) * pieceBytes // a last row is its own partner
				rows.Call(interleave, a)
			}
		}
	}
}

func (s *Scratch) convertInput(o *Operand, dst rowsAt, x view.Matrix) {
	dtype := o.gemm.Input()
	padded := view.Dense(dtype, x.Rows(), roundUp(x.Cols(), o.gemm.Step), dst.stride/dtype.Size(), dst.first)
	o.routines().Copy(&s.Rows, padded.Slice(0, x.Rows(), 0, x.Cols()), x)
	for col := x.Cols(); col < padded.Cols(); col++ {
		for row := range x.Rows() {
			padded.Set(row, col, 0)
		}
	}
}
