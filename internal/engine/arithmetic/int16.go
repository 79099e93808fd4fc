package arithmetic

import (
	"math"
	"slices"
)

// This file is the definition of Int16. Every kernel gives its bits.
//
// Each input is balanced by a gain. A row of x or of W is then cut into blocks, and each block is scaled and rounded to
// integers. Their products are summed exactly, and an output adds up its blocks in order.
const (
	// Block is the values of k that share a scale.
	Block = 128
	// LargestInteger leaves room to add two, as Winograd's inner product does.
	LargestInteger = 16383
	// LongestBlock bounds a block's length before it is rounded. So by Cauchy and Schwarz, its sum is under 2³¹.
	LongestBlock = 46000
	// LargestWeightScale keeps a block's sum times that scale finite. A layer with a larger one stays in float32.
	LargestWeightScale = 0x1p96

	// Lanes is the partial sums of a block's squares, which are then folded in halves.
	Lanes = 16

	leastScale = 0x1p-126
	// Squares are summed in float32 only if the largest value is within this factor of 1.
	usualRange = 0x1p40
)

// Sizes are what a block's scale depends on.
type Sizes struct {
	Largest float32 // magnitude
	Squares float32
	Bits    uint32 // in its low half, any bit that is set in any value
}

// Measure returns the sizes of up to Block values.
func Measure(values []float32) (s Sizes) {
	var sums [Lanes]float32
	for i, v := range values {
		s.Largest = max(s.Largest, v, -v)
		s.Bits |= math.Float32bits(v)
		sums[i%Lanes] += float32(v * v)
	}
	for half := Lanes / 2; half > 0; half /= 2 {
		for i := range half {
			sums[i] += sums[half+i]
		}
	}
	s.Squares = sums[0]
	return s
}

// AreBF16 reports whether every value is a bfloat16.
func (s *Sizes) AreBF16() bool { return uint16(s.Bits) == 0 }

// AreUsual reports whether UsualScale serves, since the squares have neither overflowed nor vanished.
func (s *Sizes) AreUsual() bool {
	return (s.Largest >= 1/usualRange || s.Largest == 0) && s.Largest <= usualRange && s.Squares >= 0
}

// UsualScale is Scale for usual sizes.
func (s *Sizes) UsualScale() float32 {
	return s.scale(float32(math.Sqrt(float64(s.Squares))) * (1.0 / LongestBlock))
}

// scale is a power of two for bfloat16 values, so that most of them stay exact.
func (s *Sizes) scale(forLength float32) float32 {
	const fraction = 1<<23 - 1
	// Positive numbers are in the order of their bits.
	forLargest := s.Largest * (1.0 / LargestInteger)
	bits := max(math.Float32bits(forLength), math.Float32bits(forLargest), math.Float32bits(leastScale))
	if s.AreBF16() {
		bits = (bits + fraction) &^ fraction
	}
	return math.Float32frombits(bits)
}

// Scale returns what one unit of a block's integers stands for. It is NaN unless the values are all finite.
func Scale(values []float32) float32 {
	s := Measure(values)
	if s.AreUsual() {
		return s.UsualScale()
	}
	var squares float64
	for _, v := range values {
		squares += float64(v) * float64(v) // the product is exact, so fusing it changes nothing
	}
	if !(squares <= math.MaxFloat64) {
		return float32(math.NaN())
	}
	return s.scale(float32(math.Sqrt(squares) / LongestBlock))
}

// Round returns a value's integer, given the inverse of its block's scale.
func Round(value, factor float32) int16 { return int16(math.RoundToEven(float64(value * factor))) }

// AddBlock adds one block's sum to an output.
func AddBlock(y float32, sum int32, xScale, weightScale float32) float32 {
	return fma(float32(sum)*weightScale, xScale, y)
}

// fma rounds once. Rounding the float64 sum to odd keeps the second rounding from going astray.
func fma(a, b, c float32) float32 {
	product, term := float64(a)*float64(b), float64(c)
	sum := product + term
	ofTerm := sum - product
	lost := (product - (sum - ofTerm)) + (term - ofTerm)
	if math.Abs(lost) > 0 && math.Float64bits(sum)&1 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}

// A RoundedRow is a row of x or of W as Int16 multiplies it.
type RoundedRow struct {
	Integers []int16
	Scales   []float32
}

// RoundRow multiplies a row by some gains, and rounds it.
func RoundRow(row, gains []float32) (r RoundedRow) {
	balanced := make([]float32, len(row))
	for k, v := range row {
		balanced[k] = v * gains[k]
	}
	for block := range slices.Chunk(balanced, Block) {
		scale := Scale(block)
		r.Scales = append(r.Scales, scale)
		for _, v := range block {
			r.Integers = append(r.Integers, Round(v, 1/scale))
		}
	}
	return r
}

// Dot returns one output, before its activation.
func Dot(x, w RoundedRow, bias float32) float32 {
	y := bias
	for block := range x.Scales {
		var sum int32
		for k := block * Block; k < min((block+1)*Block, len(x.Integers)); k++ {
			sum += int32(x.Integers[k]) * int32(w.Integers[k])
		}
		y = AddBlock(y, sum, x.Scales[block], w.Scales[block])
	}
	return y
}

// Int16Product returns x·Wᵀ + bias, for matrices with so many columns. bias may be nil.
func Int16Product(x, w, bias []float32, in int) (y []float32) {
	gains := GainsOf(w, in)
	inverses := Inverses(gains)
	var weights []RoundedRow
	for row := range slices.Chunk(w, in) {
		weights = append(weights, RoundRow(row, inverses))
	}
	if len(bias) == 0 {
		bias = make([]float32, len(weights))
	}
	for row := range slices.Chunk(x, in) {
		rounded := RoundRow(row, gains)
		for j, weight := range weights {
			y = append(y, Dot(rounded, weight, bias[j]))
		}
	}
	return y
}

// Int16Error bounds an output's error, as a share of the lengths of its balanced rows of x and W multiplied.
const Int16Error = 1.5e-3
