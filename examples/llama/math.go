package main

import "math"

// rmsNorm sets out = gain · x / √(mean(x²) + epsilon).
func rmsNorm(out, x, gain []float32, epsilon float64) {
	var squares float64
	for _, v := range x {
		squares += float64(v) * float64(v)
	}
	scale := float32(1 / math.Sqrt(squares/float64(len(x))+epsilon))
	for i, v := range x {
		out[i] = v * scale * gain[i]
	}
}

// rotate applies RoPE to adjacent pairs of x, as GGUF orders them, and scales the result.
func rotate(out, x, turn []float32, scale float32) {
	for i := 0; i+1 < len(turn); i += 2 {
		cos, sin := turn[i]*scale, turn[i+1]*scale
		out[i], out[i+1] = x[i]*cos-x[i+1]*sin, x[i]*sin+x[i+1]*cos
	}
	for i := len(turn); i < len(x); i++ {
		out[i] = x[i] * scale
	}
}

// multiply sets a = a · b.
func multiply(a, b []float32) {
	for i, v := range b[:len(a)] {
		a[i] *= v
	}
}

// exponentiate turns scores into softmax's weights, and returns the total to divide them by.
func exponentiate(scores []float32) (total float32) {
	most := scores[0]
	for _, v := range scores {
		if v > most {
			most = v
		}
	}
	for i, v := range scores {
		// Below this a weight is negligible, and its products would be slow subnormal numbers.
		const least = -60
		if v -= most; v < least {
			v = least
		}
		weight := exp(v)
		scores[i], total = weight, total+weight
	}
	return total
}

// exp is several times faster than math.Exp, and within 4e-7 of it (relative) for |x| ≤ 60.
// It splits x into n·ln 2 + r, and builds 2ⁿ from its bits.
func exp(x float32) float32 {
	const rounder = 3<<22 + 127 // adding it leaves n, plus the exponent's bias, in the low bits
	const ln2High = 0.693359375 // few enough bits that n times it is exact
	biased := x*math.Log2E + rounder
	r := x - (biased-rounder)*ln2High - (biased-rounder)*(math.Ln2-ln2High)
	return math.Float32frombits(math.Float32bits(biased)<<23) * expNearZero(r, r*r)
}

// expNearZero is Taylor's series, grouped so that its terms need not wait for each other.
func expNearZero(r, r2 float32) float32 {
	return 1 + r + r2*(1.0/2+r*(1.0/6)+r2*(1.0/24+r*(1.0/120)+r2*(1.0/720)))
}
