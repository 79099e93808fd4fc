package nn

import (
	"math"
	"slices"
)

var minusInfs = slices.Repeat([]float32{minusInf}, batchRows)

// findTops leaves each row's highest value in t.centres.
func (t *rowTask) findTops(b batch) {
	for p := range t.pieces(b) {
		t.input(p, minusInfs)
		if p.col == 0 {
			t.callWith(t.routines.Largest, t.centres[:])
			continue
		}
		t.callWith(t.routines.Largest, t.results[:])
		t.centres[0] = max(t.centres[0], t.results[0]) // a batch of several pieces has one row
	}
}

// exponentiate turns a piece into weights at the routines' Y, and leaves their sums in t.results.
func (t *rowTask) exponentiate(p piece) {
	t.input(p, minusInfs)
	t.args.P[1] = math.Log2E
	t.callWith(t.routines.Exponentiate, t.centres[:])
}

func (t *rowTask) softmax(b batch) {
	t.findTops(b)
	totals := t.zeroSums(0, b)
	for p := range t.pieces(b) {
		t.output(p)
		t.exponentiate(p)
		t.addResults(totals)
	}
	factors := t.room[forFactor]
	for i, total := range totals {
		factors[i] = inverse(total)
	}
	for p := range t.pieces(b) {
		t.output(p)
		if !p.isDirect(&t.y) && t.y.Cols() > pieceValues { // its room has been used again since
			t.exponentiate(p)
		}
		t.args.A, t.args.AStride = t.args.Y, t.args.YStride
		t.callWith(t.routines.ScaleRows, factors)
		t.store(p)
	}
}

func (t *rowTask) logSoftmax(b batch) {
	t.findTops(b)
	totals := t.zeroSums(0, b)
	for p := range t.pieces(b) {
		weights := t.inRoom(p, forOutput)
		t.args.Y, t.args.YStride = weights.Ptr(0, 0), weights.RowBytes()
		t.exponentiate(p)
		t.addResults(totals)
	}
	for i, total := range totals {
		t.shiftAndScale(b.row+i, t.centres[i], logarithm(total), 1)
	}
}

// inverse is 0 for the sum of a row that is wholly masked.
func inverse(total float64) float32 {
	if total == 0 {
		return 0
	}
	return float32(1 / total)
}

// logarithm stands in for math.Log, whose last bits differ between architectures. It is 0 for the sum of a row that is wholly masked.
func logarithm(total float64) float32 {
	if total == 0 {
		return 0
	}
	fraction, exponent := math.Frexp(total)
	if fraction < math.Sqrt2/2 {
		fraction, exponent = 2*fraction, exponent-1
	}
	// log f = 2·atanh z, whose series to the 13th power is within 1e-12.
	z, series := (fraction-1)/(fraction+1), 0.0
	for power := 13.0; power >= 1; power -= 2 {
		series = float64(series*z*z) + 1/power
	}
	return float32(float64(2*z*series) + float64(float64(exponent)*math.Ln2))
}
