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

// mean returns the mean of what a routine sums about a centre.
func (t *rowTask) mean(routine func(*rows.Args), row int, centre float32) float64 {
	total := 0.0
	for p := range t.pieces(row) {
		t.args.A, t.args.P[0] = t.load(&t.x, p, forInput, centre), centre
		total += float64(t.reduce(routine))
	}
	return total / float64(t.x.Cols())
}

// layerNorm keeps the mean in two parts, since a float32 cannot hold it closely enough where it is far larger than the spread.
func (t *rowTask) layerNorm(row int) {
	first := t.x.At(row, 0)
	centre := float32(float64(first) + t.mean(t.routines.Sum, row, first))
	rest := t.mean(t.routines.Sum, row, centre)
	t.normalize(row, centre, float32(rest), t.mean(t.routines.SumSquares, row, centre)-float64(rest*rest), true)
}

// layerNormTogether makes each pass over several short rows before it reads any sum, so that their additions overlap.
func (t *rowTask) layerNormTogether(first, end int) {
	const perRow = 3
	a, sums, width := t.args, t.room[forInput], float64(t.x.Cols())
	sum := func(routine func(*rows.Args), row, which int, centre float32) {
		a.A, a.C, a.P[0], a.Count = t.x.Ptr(row, 0), mem.Start(sums[perRow*(row-first)+which:]), centre, t.x.Cols()
		rows.Call(routine, a)
	}
	mean := func(row, which int) float64 { return float64(sums[perRow*(row-first)+which]) / width }
	centres := t.room[forOutput]
	for row := first; row < end; row++ {
		centres[row-first] = *mem.At[float32](t.x.Ptr(row, 0))
		sum(t.routines.Sum, row, 0, centres[row-first])
	}
	for row := first; row < end; row++ {
		centres[row-first] = float32(float64(centres[row-first]) + mean(row, 0))
		sum(t.routines.Sum, row, 1, centres[row-first])
		sum(t.routines.SumSquares, row, 2, centres[row-first])
	}
	for row := first; row < end; row++ {
		rest := mean(row, 1)
		t.normalize(row, centres[row-first], float32(rest), mean(row, 2)-float64(rest*rest), true)
	}
}

func (t *rowTask) rmsNorm(row int) {
	t.normalize(row, 0, 0, t.mean(t.routines.SumSquares, row, 0), false)
}

func (t *rowTask) normalize(row int, centre, rest float32, variance float64, centred bool) {
	variance += float64(t.epsilon)
	if !(variance > 1e-30 && variance < 1e30) { // squares may have left float32's range
		t.normalizeInFloat64(row, centred)
		return
	}
	a, factor := t.args, float32(1/math.Sqrt(variance))
	for p := range t.pieces(row) {
		a.Y, a.A, a.P = t.output(p), t.load(&t.x, p, forInput, 0), [3]float32{centre, rest, factor}
		a.B, a.C = t.columnValues(t.gain, ones, p, forFactor), t.columnValues(t.bias, minusZeros, p, forTerm)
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
			value = float64(value * float64(t.gain[col]))
		}
		if len(t.bias) > 0 {
			value += float64(t.bias[col])
		}
		t.y.Set(row, col, float32(value))
	}
}
