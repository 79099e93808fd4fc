package nn

import (
	"math"
	"slices"

	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
)

// Products are converted explicitly here, which keeps Go from fusing them with sums on one architecture and not on another.

var (
	ones = slices.Repeat([]float32{1}, pieceValues)
	// Adding −0 changes nothing, not even the sign of a zero.
	minusZeros = slices.Repeat([]float32{float32(math.Copysign(0, -1))}, pieceValues)
)

// findMoments returns the mean of each row's deviations from its centre, and of their squares.
func (t *rowTask) findMoments(b batch) (means, squares []float64) {
	means, squares = t.zeroSums(0, b), t.zeroSums(1, b)
	inOut := t.room[forFactor][:b.rows]
	for p := range t.pieces(b) {
		t.input(p, t.centres[:])
		t.output(p)
		copy(inOut, t.centres[:])
		t.callWith(t.routines.Moments, inOut)
		t.addResults(means)
		for i, sum := range inOut {
			squares[i] += float64(sum)
		}
	}
	for i := range means {
		means[i] /= float64(t.x.Cols())
		squares[i] /= float64(t.x.Cols())
	}
	return means, squares
}

// layerNorm keeps the mean in two parts, since a float32 cannot hold it closely enough where it is far larger than the spread.
func (t *rowTask) layerNorm(b batch) {
	for i := range b.rows {
		t.centres[i] = t.x.At(b.row+i, 0)
	}
	sums := t.zeroSums(0, b)
	for p := range t.pieces(b) {
		t.input(p, t.centres[:])
		t.callWith(t.routines.Sum, t.centres[:])
		t.addResults(sums)
	}
	for i, sum := range sums {
		t.centres[i] = float32(float64(t.centres[i]) + sum/float64(t.x.Cols()))
	}
	rests, squares := t.findMoments(b)
	t.args.Ahead = b.rows * t.x.RowBytes()
	for i, rest := range rests {
		t.normalize(b.row+i, t.centres[i], float32(rest), squares[i]-float64(rest*rest), true)
	}
}

func (t *rowTask) rmsNorm(b batch) {
	clear(t.centres[:b.rows])
	_, squares := t.findMoments(b)
	t.args.Ahead = b.rows * t.x.RowBytes()
	for i, square := range squares {
		t.normalize(b.row+i, 0, 0, square, false)
	}
}

func (t *rowTask) addRMSNorm(b batch) {
	y := t.y
	t.y = t.x
	t.add(b)
	t.y = y
	t.rmsNorm(b)
}

func (t *rowTask) rmsNormHeads(b batch) {
	y, x := t.y, t.x
	for row := b.row; row < b.row+b.rows; row++ {
		t.y, t.x = y.Heads(row, t.headSize), x.Heads(row, t.headSize)
		for heads := range t.batches(0, t.x.Rows()) {
			t.rmsNorm(heads)
		}
	}
	t.y, t.x = y, x
}

// gainOf returns a row's gain. Only heads may each have their own.
func (t *rowTask) gainOf(row int) []float32 {
	if len(t.gain) > t.x.Cols() {
		return t.gain[row*t.x.Cols():]
	}
	return t.gain
}

func (t *rowTask) normalize(row int, centre, rest float32, variance float64, centred bool) {
	variance += float64(t.epsilon)
	if !(variance > 1e-30 && variance < 1e30) { // squares may have left float32's range
		t.normalizeInFloat64(row, centred)
		return
	}
	t.shiftAndScale(row, centre, rest, float32(1/math.Sqrt(variance)))
}

// shiftAndScale computes a row's y = (x − centre − rest)·factor·gain + bias.
func (t *rowTask) shiftAndScale(row int, centre, rest, factor float32) {
	a := t.args
	a.P = [3]float32{centre, rest, factor}
	for p := range t.pieces(batch{row, 1}) {
		t.input(p, nil)
		t.output(p)
		a.B, a.C = t.columnValues(t.gainOf(row), ones, p, forFactor), t.columnValues(t.bias, minusZeros, p, forTerm)
		rows.Call(t.routines.Normalize, a)
		t.store(p)
	}
}

// columnValues returns a piece's part of values, or absent if there are none.
func (t *rowTask) columnValues(values, absent []float32, p piece, use int) mem.Ptr {
	switch {
	case len(values) == 0:
		return mem.Start(absent)
	case p.values%rows.Block == 0:
		return mem.Start(values[p.col:])
	}
	copy(t.room[use], values[p.col:][:p.values])
	return mem.Start(t.room[use])
}

func (t *rowTask) normalizeInFloat64(row int, centred bool) {
	width, mean, variance := t.x.Cols(), 0.0, 0.0
	for col := 0; col < width && centred; col++ {
		mean += float64(t.x.At(row, col))
	}
	mean /= float64(width)
	for col := range width {
		deviation := float64(t.x.At(row, col)) - mean
		variance += float64(deviation * deviation)
	}
	spread := math.Sqrt(variance/float64(width) + float64(t.epsilon))
	for col := range width {
		value := (float64(t.x.At(row, col)) - mean) / spread
		if len(t.gain) > 0 {
			value = float64(value * float64(t.gainOf(row)[col]))
		}
		if len(t.bias) > 0 {
			value += float64(t.bias[col])
		}
		t.y.Set(row, col, float32(value))
	}
}
