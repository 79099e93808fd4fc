package nibble

import (
	"math"
)

// Rounding is the argument of the routine that rounds x times its gains, and room for a last block.
type Rounding struct {
	Dst      []Input
	X, Gains []float32
	Blocks   int
	last     [Depth]float32
}

// RoundInput rounds x times its gains. It completes the last block of x with zeros, and gains has whole blocks.
func (k *Kernels) RoundInput(r *Rounding, dst []Input, x, gains []float32) {
	round := func(first int, values []float32) {
		r.Dst, r.X, r.Gains = dst[first:], values, gains[first*Depth:]
		r.Blocks = len(values) / Depth
		k.roundInputs(r)
	}
	whole := len(x) / Depth
	if whole > 0 {
		round(0, x)
	}
	if whole < len(dst) {
		clear(r.last[copy(r.last[:], x[whole*Depth:]):])
		round(whole, r.last[:])
	}
}

func roundInputs(r *Rounding) {
	dst, x, gains := r.Dst, r.X, r.Gains
	for group := range 2 * r.Blocks {
		var scaled [Group]float32
		for i := range scaled {
			scaled[i] = x[group*Group+i] * gains[group*Group+i]
		}
		dst[group/2].round(group%2, &scaled)
	}
}

func (in *Input) round(half int, x *[Group]float32) {
	// Adding rounder leaves the nearest integer in the low bits.
	const rounder, signBit, tiny = 3 << 22, 1 << 31, 1e-30
	var even, odd uint32
	for i := 0; i < Group; i += 2 {
		even = max(even, math.Float32bits(x[i])&^signBit)
		odd = max(odd, math.Float32bits(x[i+1])&^signBit)
	}
	scale := math.Float32frombits(max(even, odd))/math.MaxInt8 + tiny
	inverse := 1 / scale
	values := (*[Group]int8)(in.Values[half*Group:])
	var sum int32
	for i, value := range x {
		rounded := int8(math.Float32bits(value*inverse + rounder))
		values[i] = rounded
		sum += int32(rounded)
	}
	in.Scales[half] = scale
	in.Offsets[half] = -zero * sum
}
