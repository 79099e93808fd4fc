package view

import "math"

// WidenBF16 returns the value of a bfloat16.
func WidenBF16(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) }

// NarrowBF16 rounds to the nearest bfloat16, ties to even. A NaN stays a NaN.
func NarrowBF16(f float32) uint16 {
	const quiet = 0x40
	b := math.Float32bits(f)
	if b&0x7fffffff > 0x7f800000 {
		return uint16(b>>16) | quiet
	}
	return uint16((b + 0x7fff + b>>16&1) >> 16)
}

// The exponent biases of float32 and float16 differ by this much.
const rebiasF16 = (127 - 15) << 23

// WidenF16 returns the value of a float16.
func WidenF16(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case rest > 0x7c00: // NaN, made quiet as the hardware does
		return math.Float32frombits(sign | 0x7fc00000 | rest<<13)
	case rest == 0x7c00:
		return math.Float32frombits(sign | 0x7f800000)
	case rest < 0x0400: // subnormal
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	}
	return math.Float32frombits(sign | (rest<<13 + rebiasF16))
}

// NarrowF16 rounds to the nearest float16, ties to even. A NaN stays a NaN.
func NarrowF16(f float32) uint16 {
	b := math.Float32bits(f)
	sign, rest := uint16(b>>16)&0x8000, b&0x7fffffff
	switch {
	case rest > 0x7f800000:
		return sign | 0x7e00 | uint16(rest>>13)&0x3ff
	case rest >= 0x477ff000: // 65520 and above round to infinity
		return sign | 0x7c00
	case rest < 0x38800000:
		// Floats near 0.5 are 2⁻²⁴ apart, as float16's subnormals are, so the sum rounds for us.
		return sign | uint16(math.Float32bits(math.Float32frombits(rest)+0.5)-math.Float32bits(0.5))
	}
	return sign | uint16((rest-rebiasF16+0xfff+rest>>13&1)>>13)
}
