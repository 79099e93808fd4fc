package nn

import (
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
)

func (t *rowTask) activate(b batch) {
	for p := range t.pieces(b) {
		y := p.of(&t.y)
		t.activateInto(&y, p)
	}
}

func (t *rowTask) activateInto(y *view.Matrix, p piece) {
	x := p.of(&t.x)
	if !x.HasDenseRows(view.Float32) {
		t.input(p, nil)
		x = t.inRoom(p, forInput)
	}
	t.routines.Finish(&t.scratch.Rows, y, &x, rows.Activation(t.activation), false)
}

func (t *rowTask) gate(b batch) {
	for p := range t.pieces(b) {
		activated := t.inRoom(p, forTerm)
		t.activateInto(&activated, p)
		t.args.A, t.args.AStride = activated.Ptr(0, 0), activated.RowBytes()
		t.produce(t.routines.Multiply, p)
	}
}

func (t *rowTask) add(b batch) { t.mapValues(t.routines.Add, b) }

func (t *rowTask) sigmoidGate(b batch) { t.mapValues(t.routines.SigmoidGate, b) }

func (t *rowTask) scale(b batch) {
	t.args.P[0] = t.factor
	t.mapValues(t.routines.Scale, b)
}

func (t *rowTask) mapValues(routine func(*rows.Args), b batch) {
	for p := range t.pieces(b) {
		t.input(p, nil)
		t.produce(routine, p)
	}
}

// produce writes a piece of y from the routines' A, and from the second input if there is one.
func (t *rowTask) produce(routine func(*rows.Args), p piece) {
	if t.secondName != "" {
		t.args.B, t.args.BStride = t.load(&t.second, p, forFactor, nil)
	}
	t.output(p)
	rows.Call(routine, t.args)
	t.store(p)
}
