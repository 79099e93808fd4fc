package nn

import (
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
)

func (t *rowTask) activate(row int) {
	for p := range t.pieces(row) {
		y := p.of(&t.y)
		t.activateInto(&y, p)
	}
}

func (t *rowTask) activateInto(y *view.Matrix, p piece) {
	x := p.of(&t.x)
	if !x.HasDenseRows(view.Float32) {
		x = view.Dense(view.Float32, 1, p.values, p.values, t.load(&t.x, p, forInput, 0))
	}
	t.routines.Finish(&t.scratch.Rows, y, &x, rows.Activation(t.activation), false)
}

func (t *rowTask) gate(row int) {
	for p := range t.pieces(row) {
		activated := vector(t.room[forTerm][:p.values])
		t.activateInto(&activated, p)
		t.args.Y, t.args.A, t.args.B = t.output(p), activated.Ptr(0, 0), t.load(&t.up, p, forFactor, 0)
		rows.Call(t.routines.Multiply, t.args)
		t.store(p)
	}
}
