package engine

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// roundPairs rounds x for a kernel of SplitIntegers. For each block, a pair of rows has its pieces and then its scales.
func (s *Scratch) roundPairs(o *Operand, dst rowsAt, x *view.Matrix, gains []float32) {
	stride := recordBytes(x.Cols())
	records := rowsAt{s.records.Room(2 * stride), stride}
	for row := 0; row < x.Rows(); row += 2 {
		pair := x.Slice(row, min(row+2, x.Rows()), 0, x.Cols())
		s.round(o, records, &pair, gains)
		for k := 0; k < x.Cols(); k += arithmetic.Block {
			depth, to := min(arithmetic.Block, roundUp(x.Cols()-k, kernel.UnitDepth)), dst.at(row/2, 2*recordBytes(k))
			first := kernel.RecordAt(records.at(0, recordBytes(k)), depth)
			second := kernel.RecordAt(records.at(pair.Rows()-1, recordBytes(k)), depth) // a last row is its own partner
			s.split(o.gemm, to, kernel.PieceBytes, first, second)
			scales := mem.Slice[float32](to.Add(4*depth), 2)
			scales[0], scales[1] = *first.Scale, *second.Scale
		}
	}
}

// splitBlock writes a block's records into a panel that starts at that block.
func (o *Operand) splitBlock(s *Scratch, to panel, records rowsAt, depth int) {
	for pair := range o.Width / 2 {
		first, second := kernel.RecordAt(records.at(2*pair, 0), depth), kernel.RecordAt(records.at(2*pair+1, 0), depth)
		s.split(o.gemm, to.first.Add(pair*kernel.PieceBytes), o.Width/2*kernel.PieceBytes, first, second)
	}
}

func (s *Scratch) split(g *kernel.Gemm, dst mem.Ptr, stride int, first, second kernel.Record) {
	a := &s.splitting
	a.First, a.Second = mem.Start(first.Integers), mem.Start(second.Integers)
	a.Dst, a.PieceStride, a.Units = dst, stride, len(first.Integers)/kernel.UnitDepth
	g.Split(a)
	a.Dst = mem.Ptr{} // which may be a layer's memory
}

// readSplit is readWords for a panel of SplitIntegers.
func (p *panel) readSplit(dst []int16, first, k int) {
	const pieceDepth = kernel.PieceBytes / 2
	unit := mem.Slice[byte](p.first.Add(p.Offset(k-k%kernel.UnitDepth)), 2*kernel.UnitDepth*p.Width)
	highs := unit[k%kernel.UnitDepth/pieceDepth*pieceDepth*p.Width:]
	lows := highs[kernel.UnitDepth*p.Width:]
	for i := range dst {
		place := (first+i/2)*pieceDepth + k%pieceDepth + i%2
		dst[i] = int16(int8(highs[place]))<<8 + int16(int8(lows[place]))
	}
}
