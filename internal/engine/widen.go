package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// noInput is every row of x for a tile whose sums nobody wants.
var noInput [stripDepth]float32

// widener returns a tile that leaves a strip's weights as float32 or as plain integers, or nil. It is ten times as fast
// as plain Go.
func (o *Operand) widener(from *strip) func(*kernel.Tile) {
	if o.gemm == nil || o.gemm.Input() != view.Float32 || from.index >= o.fullPanels || from.outputs < stripOutputs {
		return nil
	}
	return o.gemm.Tiles[o.gemm.Rows].Widening
}

// widen returns the copy that the tile leaves of a strip's panel.
func (o *Operand) widen(s *Scratch, routine func(*kernel.Tile), from *strip) mem.Ptr {
	args := &s.tile
	args.X, args.XStride = mem.Start(noInput[:]), 0
	args.Start, args.StartStride = mem.Start(zeros[:]), 0
	args.Out, args.OutStride = s.sums.Room(4*o.Width), 0
	args.Steps = CeilDiv(from.depth, o.gemm.Step)
	args.W = o.Data.Add(from.index*o.PanelStride + o.Offset(from.k0))
	args.StreamStride, args.TurnStride = o.strides(&o.Packing)
	args.Ahead = args.W.Addr() + uintptr(o.strategyFor(o.gemm.Rows).Ahead)
	args.AheadStep, args.AheadStride = o.fullStep(), o.aheadStride()
	args.Widened = s.widened.Room(4 * stripDepth * o.Width)
	if o.IsCompact() {
		args.Escapes = mem.Start(o.Escapes)
		o.pointAtSide(args, from.index, from.k0)
	}
	preemptibly(routine, args)
	return args.Widened
}
