package engine

import (
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// firstHalf returns the weights as a plan for a gated product sees them.
func (o *Operand) firstHalf() Operand {
	half := *o
	half.Out = o.Out / 2
	half.panels = half.Panels()
	half.fullPanels = min(half.panels, o.fullPanels)
	return half
}

// runGated computes a block of the first half, and the same columns of the second. Both stay in scratch, and so in
// the thread's own cache, until they are multiplied.
func (t *task) runGated() {
	whole, all, width := t.product, t.block, t.w.Width
	panels := min(all.panel1-all.panel0, max(1, tuning.GateBytes/(4*all.rows*width)))
	// The second half may start within a panel, and a spare line keeps the rows out of each other's cache sets.
	stride := (panels+1)*width + mem.CacheLine/4
	room := view.Dense(view.Float32, 2*all.rows, stride, stride, t.scratch.Room(2*4*all.rows*stride))
	half := &t.scratch.half
	*half = Product{X: whole.X, Bias: whole.Bias}
	t.product = half
	for panel := all.panel0; panel < all.panel1; panel += panels {
		first := panel * width
		end := min(min(panel+panels, all.panel1)*width, whole.Y.Cols())
		gate := t.runInto(room.Slice(0, all.rows, 0, stride), first, end)
		up := t.runInto(room.Slice(all.rows, 2*all.rows, 0, stride), whole.Y.Cols()+first, whole.Y.Cols()+end)
		y := whole.Y.Slice(all.row0, all.row0+all.rows, first, end)
		t.w.routines().Gate(&t.scratch.Rows, y, gate, up, whole.Activation)
	}
}

// runInto computes the panels that have the outputs [first, end), and returns where in room those lie.
func (t *task) runInto(room view.Matrix, first, end int) view.Matrix {
	t.block.panel0 = first / t.w.Width
	t.block.panel1 = CeilDiv(end, t.w.Width)
	t.origin = origin{t.block.row0, t.block.panel0 * t.w.Width}
	t.product.Y = room
	t.run()
	return room.Slice(0, room.Rows(), first-t.origin.col, end-t.origin.col)
}
