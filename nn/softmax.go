package nn

import (
	"math"

	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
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

// softmaxTogether takes several short rows through each routine at once, since one alone would mostly wait for its own sums.
func (t *rowTask) softmaxTogether(first, end int) {
	a, tops, totals := t.args, t.room[forFactor], t.room[forTerm]
	*a = rows.Args{
		Y: t.y.Ptr(first, 0), A: t.x.Ptr(first, 0), B: mem.Start(tops), C: mem.Start(totals), P: [3]float32{1: math.Log2E},
		YStride: t.y.RowBytes(), AStride: t.x.RowBytes(), BStride: 4, CStride: 4, Rows: end - first, Count: t.x.Cols(),
	}
	rows.Call(t.routines.Weigh, a)
	a.Rows = 1
	for row := first; row < end; row++ {
		a.Y, a.A, a.P[0] = t.y.Ptr(row, 0), t.y.Ptr(row, 0), inverse(float64(totals[row-first]))
		rows.Call(t.routines.Scale, a)
	}
}

// inverse is 0 for the sum of a row that is wholly masked.
func inverse(total float64) float32 {
	if total == 0 {
		return 0
	}
	return float32(1 / total)
}
