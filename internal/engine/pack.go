package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Pack writes weights, whose first row starts a panel, into a plain operand.
// Outputs that pad the last panel keep what they held.
func (o *Operand) Pack(s *Scratch, firstRow int, weights view.Matrix) {
	first, done := firstRow/o.Width, 0
	if weights.Empty() {
		return
	}
	if o.canSpread(&weights) {
		done = weights.Rows() / o.Width
		o.spread(s, first, done, &weights)
	}
	for p := done; p*o.Width < weights.Rows(); p++ {
		to := o.panelAt(first + p)
		to.pack(s, o.routines(), weights.Slice(p*o.Width, min((p+1)*o.Width, weights.Rows()), 0, o.In))
	}
}

// A panel is where one lies.
type panel struct {
	kernel.Packing
	first                   mem.Ptr
	chunkStride, turnStride int
}

func (o *Operand) panelAt(index int) panel {
	p := panel{Packing: o.packingOf(index), first: o.Data.Add(index * o.PanelStride)}
	p.chunkStride, p.turnStride = o.strides(&p.Packing)
	return p
}

func (p *panel) chunk(index int) mem.Ptr {
	return p.first.Add(index/kernel.TurnChunks*p.turnStride + index%kernel.TurnChunks*p.chunkStride)
}

// canSpread reports whether weights are stored [in, out] in the packed type, so that packing needs no transposition.
func (o *Operand) canSpread(weights *view.Matrix) bool {
	columns := weights.T()
	return o.Order <= kernel.Halves && weights.Rows() >= o.Width && columns.HasDenseRows(o.Type)
}

// spread packs so many whole panels, one k at a time.
func (o *Operand) spread(s *Scratch, first, panels int, weights *view.Matrix) {
	r, to, columns := o.routines(), o.panelAt(first), weights.T()
	a, depth, paired := &s.Rows.Spread, o.ChunkDepth(), o.Order == kernel.Words && o.Type != view.Float32
	*a = rows.Spread{
		Pieces: panels, Bytes: o.Width * o.Type.Size(), DstStride: o.PanelStride,
		Second: columns.RowBytes(), Ahead: tuning.SpreadAheadRows * columns.RowBytes(),
	}
	for k := 0; k < o.In; k++ {
		a.Src, a.Dst = columns.Ptr(k, 0), to.chunk(k>>(depth-1))
		if !paired {
			a.Dst = a.Dst.Add(k & (depth - 1) * a.Bytes)
			rows.Call(r.Spread, a)
			continue
		}
		k++
		if k == o.In {
			o.spreadLast(a, r)
			break
		}
		rows.Call(r.Interleave, a)
	}
}

// spreadLast pairs an odd last k with zeros, a panel at a time.
func (o *Operand) spreadLast(a *rows.Spread, r rows.Routines) {
	src, dst, panels := a.Src, a.Dst, a.Pieces
	for p := range panels {
		a.Src, a.Dst, a.Pieces = src.Add(p*a.Bytes), dst.Add(p*a.DstStride), 1
		a.Second = int(mem.Start(zeros[:]).Addr() - a.Src.Addr())
		rows.Call(r.Interleave, a)
	}
}

// pack transposes up to a panel's rows of weights into it.
func (p *panel) pack(s *Scratch, r rows.Routines, weights view.Matrix) {
	height, depth := weights.Rows(), weights.Cols()
	if p.Order == kernel.RowBlocks {
		for k := 0; k < depth; k += kernel.RowBlock {
			n := min(kernel.RowBlock, depth-k)
			r.Copy(&s.Rows, view.Dense(p.Type, height, n, n, p.first.Add(p.Offset(k))), weights.Slice(0, height, k, k+n))
		}
		return
	}
	transpose, outputBytes := r.TransposeWords, 4
	switch p.Order {
	case kernel.Halves:
		transpose, outputBytes = r.TransposeHalves, 2
	case kernel.Quads:
		transpose, outputBytes = r.TransposeQuads, 8
	default:
	}
	strip := &s.Rows.Strip
	strip.ChunkStride, strip.TurnStride, strip.HalfStride = p.chunkStride, p.turnStride, 2*p.Width
	block := tuning.PackBlockBytes / p.Type.Size()
	blockBytes := p.Offset(block)
	for k, at := 0, 0; k < depth; k, at = k+block, at+blockBytes {
		for row := 0; row < height; row += rows.StripRows {
			src := weights.Slice(row, min(row+rows.StripRows, height), k, min(k+block, depth))
			strip.Dst = p.first.Add(at + row*outputBytes)
			// A strip's stores are too far apart for the hardware to prefetch, so each fetches its share of the next block.
			strip.Ahead = p.first.Addr() + uintptr(at+blockBytes+blockBytes*row/p.Width)
			s.readyStrip(r, p.Type, &src)
			rows.Call(transpose, strip)
		}
	}
}

// readyStrip points the strip at src, or at a copy that has the right type and whole units.
func (s *Scratch) readyStrip(r rows.Routines, dtype view.DType, src *view.Matrix) {
	strip, bytes := &s.Rows.Strip, src.Cols()*dtype.Size()
	padded := (bytes + rows.StripUnitBytes - 1) &^ (rows.StripUnitBytes - 1)
	strip.Src, strip.SrcStride, strip.Words = src.Ptr(0, 0), src.RowBytes(), padded/4
	if ragged := src.Rows() < rows.StripRows || padded != bytes; ragged || !src.HasDenseRows(dtype) {
		if ragged {
			clear(s.strip[:rows.StripRows*padded])
		}
		strip.Src, strip.SrcStride = mem.Start(s.strip[:]), padded
		r.Copy(&s.Rows, view.Dense(dtype, src.Rows(), src.Cols(), padded/dtype.Size(), strip.Src), *src)
	}
}
