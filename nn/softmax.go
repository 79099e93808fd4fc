package nn

import (
	"math"

	"github.com/packmul/packmul/internal/engine/rows"
)

func (t *rowTask) softmax(row int) {
	a, top := t.args, minusInf
	for p := range t.pieces(row) {
		a.A = t.load(&t.x, p, forInput, minusInf)
		top = max(top, t.reduce(t.routines.Largest))
	}
	exponentiate := func(p piece) float32 {
		a.Y, a.A, a.P = t.output(p), t.load(&t.x, p, forInput, minusInf), [3]float32{top, math.Log2E}
		return t.reduce(t.routines.Exponentiate)
	}
	total := 0.0
	for p := range t.pieces(row) {
		total += float64(exponentiate(p))
	}
	for p := range t.pieces(row) {
		if !p.isDirect(&t.y) && t.y.Cols() > pieceValues { // its room has been used again since
			exponentiate(p)
		}
		a.Y, a.A, a.P[0] = t.output(p), t.output(p), inverse(total)
		rows.Call(t.routines.Scale, a)
		t.store(p)
	}
}

// inverse is 0 for the sum of a row that is wholly masked.
func inverse(total float64) float32 {
	if total == 0 {
		return 0
	}
	return float32(1 / total)
}
