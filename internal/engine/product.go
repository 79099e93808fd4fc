package engine

import (
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
)

// Product is one checked multiplication, whose Y is not empty:
//
//	Y = act(Scale·(X·Wᵀ + Bias)), with Y added before act under Accumulate
type Product struct {
	Y, X       view.Matrix
	Bias       []float32 // padded to whole panels, or nil
	Scale      float32   // 0 is 1
	Activation rows.Activation
	Accumulate bool
	// Gated halves Y's columns: each is the first half's, activated, times the second half's.
	Gated bool
}

// storesSums reports whether the last sums can go straight to Y, with nothing left to do to them.
func (p *Product) storesSums() bool {
	return p.Activation == rows.None && !p.Accumulate && p.Scale == 0 && p.Y.HasDenseRows(view.Float32)
}

// finishPatch is finish for a patch of Y.
func (p *Product) finishPatch(s *Scratch, r rows.Routines, patch *rows.Patch, at rowsAt) {
	if p.Scale == 0 && r.FinishPatch(&s.Rows, &p.Y, patch, at.first, at.stride, p.Activation, p.Accumulate) {
		return
	}
	y := p.Y.Slice(patch.Row, patch.Row+(patch.Rows-1)*patch.Pitch+1, patch.Col, patch.Col+patch.Cols)
	y = y.EveryNthRow(patch.Pitch)
	p.finish(s, r, &y, at)
}

// finish is the last step for some sums, whose rows have room for whole blocks.
func (p *Product) finish(s *Scratch, r rows.Routines, y *view.Matrix, at rowsAt) {
	if p.Scale != 0 {
		s.Rows.Args = rows.Args{
			Y: at.first, A: at.first, YStride: at.stride, AStride: at.stride,
			Rows: y.Rows(), Count: roundUp(y.Cols(), rows.Block), P: [3]float32{p.Scale},
		}
		rows.Call(r.Scale, &s.Rows.Args)
	}
	sums := view.Dense(view.Float32, y.Rows(), y.Cols(), at.stride/4, at.first)
	r.Finish(&s.Rows, y, &sums, p.Activation, p.Accumulate)
}
