package nn

import (
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Convolve computes, in each column on its own and for n rows of taps,
//
//	y[t] = act(Σ taps[i] · x[t − (n−1) + i])
//
// before has the n−1 rows that came before x, which are zeros at the start of a sequence. y may not be x.
func Convolve(y, x, before, taps tensor.Matrix, act linear.Activation, p *pool.Pool) error {
	c := rowCall{y: view.Matrix(y), x: view.Matrix(x), activation: act, apply: (*rowTask).convolve}
	c.window = convolution{view.Matrix(before), view.Matrix(taps)}
	earlier, weights := backend.As("before", &c.window.before), backend.As("taps", &c.window.taps)
	if err := c.check(); err != nil {
		return err
	}
	if err := backend.CheckOperands(earlier, weights); err != nil {
		return err
	}
	if before.Rows() != taps.Rows()-1 || before.Cols() != x.Cols() || taps.Cols() != x.Cols() {
		return shapeError("taps is %d×%d and before is %d×%d, which must have one row fewer; x has %d columns",
			taps.Rows(), taps.Cols(), before.Rows(), before.Cols(), x.Cols())
	}
	if err := backend.CheckOverlaps(backend.As("y", &c.y), backend.As("x", &c.x), earlier, weights); err != nil {
		return err
	}
	return c.runChecked(p)
}

type convolution struct{ before, taps view.Matrix }

func (t *rowTask) convolve(b batch) {
	for row := b.row; row < b.row+b.rows; row++ {
		for p := range t.pieces(batch{row, 1}) {
			t.convolvePiece(p)
		}
	}
}

func (t *rowTask) convolvePiece(p piece) {
	sum, w := t.inRoom(p, forOutput), &t.window
	t.args.Y = sum.Ptr(0, 0)
	routine := t.routines.Multiply
	for i := range w.taps.Rows() {
		from, row := &t.x, p.row+i-w.before.Rows()
		if row < 0 {
			from, row = &w.before, p.row+i
		}
		t.args.A, _ = t.load(from, p.inRow(row), forInput, nil)
		t.args.B, _ = t.load(&w.taps, p.inRow(i), forFactor, nil)
		rows.Call(routine, t.args)
		routine = t.routines.MultiplyAdd
	}
	y := p.of(&t.y)
	t.routines.Finish(&t.scratch.Rows, &y, &sum, rows.Activation(t.activation), false)
}
