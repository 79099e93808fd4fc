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
		// Past this a weight is negligible, and its products would be slow subnormal numbers.
		const furthest = 60
		if v = most - v; v > furthest {
			v = furthest
		}
		weight := decay(v)
		scores[i], total = weight, total+weight
	}
	return total
}

// decays holds e⁻ˣ for every 64th from 0 to 64.
var decays = func() (table [64 * 64]float32) {
	for i := range table {
		table[i] = float32(math.Exp(-float64(i) / 64))
	}
	return table
}()

// decay returns e⁻ˣ for x from 0 to 63, within 3e-7 (relative) and several times faster than
// math.Exp. It takes the table's nearest entry, and Taylor's series for the rest of the way.
func decay(x float32) float32 {
	const rounder = 3 << 16 // adding it leaves x in the low bits, in whole 64ths
	rounded := x + rounder
	rest := rounded - rounder - x
	return decays[math.Float32bits(rounded)%uint32(len(decays))] * (1 + rest*(1+rest/2))
}
