package arithmetic

import (
	"math"
	"slices"
)

// A trained model has inputs that are far larger in x and smaller in W than the others, or the other way round. They
// would take up a block's whole range. So Int16 multiplies x[k] by a gain, and divides column k of W by it.

// BandRows returns how many rows of W make a band. A column's squares are summed in each band, and then over the bands.
func BandRows(out int) int {
	const mostBands, unit = 64, 64
	return max(1, (out+mostBands*unit-1)/(mostBands*unit)) * unit
}

// RowFactor returns the power of two that brings a row's largest magnitude near 1, so that every row counts alike.
func RowFactor(largest float32) float32 {
	const one, most = 127, 253
	exponent := min(math.Float32bits(largest)>>23, most)
	return math.Float32frombits((2*one - exponent) << 23)
}

// GainsOf returns the gains of weights with so many columns.
func GainsOf(w []float32, in int) []float32 {
	var bands [][]float32
	for band := range slices.Chunk(w, BandRows(len(w)/in)*in) {
		squares := make([]float32, in)
		for row := range slices.Chunk(band, in) {
			factor := RowFactor(max(slices.Max(row), -slices.Min(row), 0))
			for k, v := range row {
				scaled := v * factor
				squares[k] += float32(scaled * scaled)
			}
		}
		bands = append(bands, squares)
	}
	return Gains(bands, in)
}

// Gains returns powers of two, from each band's sums of squares. They bring a small column up to the median one, and a
// very large one down to within 16 times that. Evening out all columns would double a decoder's error.
// None is above 1, so that no x overflows.
func Gains(bands [][]float32, in int) []float32 {
	const leftAlone, furthest = 3, 20 // doublings
	squares := make([]float64, in)
	for _, band := range bands {
		for k := range squares {
			squares[k] += float64(band[k])
		}
	}
	sorted := slices.DeleteFunc(slices.Clone(squares), func(s float64) bool { return !(s > 0) })
	if len(sorted) == 0 {
		return slices.Repeat([]float32{1}, in)
	}
	slices.Sort(sorted)
	exponents := make([]int, in)
	for k, own := range squares {
		_, exponent := math.Frexp(own / sorted[len(sorted)/2])
		doublings := (exponent - 1) >> 1 // of its root mean square, rounded down
		switch {
		case own == 0:
			exponents[k] = -furthest
		case doublings < 0:
			exponents[k] = max(doublings+1, -furthest)
		case doublings > leftAlone:
			exponents[k] = min(doublings-leftAlone, furthest)
		}
	}
	gains, highest := make([]float32, in), slices.Max(exponents)
	for k, exponent := range exponents {
		gains[k] = float32(math.Ldexp(1, exponent-highest))
	}
	return gains
}

// Inverses returns what the columns of W are multiplied by.
func Inverses(gains []float32) []float32 {
	inverses := make([]float32, len(gains))
	for k, gain := range gains {
		inverses[k] = 1 / gain
	}
	return inverses
}
