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

// swiGLU sets gate = SiLU(gate) · up. They come from one layer, so its fused activation cannot serve.
func swiGLU(gate, up []float32) {
	up = up[:len(gate)]
	for i, g := range gate {
		gate[i] = g * up[i] / (1 + exp(clamp(-g)))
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
		scores[i] = exp(clamp(v - most))
		total += scores[i]
	}
	return total
}

// clamp keeps exp's results, and their products, clear of the slow subnormal numbers.
func clamp(x float32) float32 {
	const limit = 60
	switch {
	case x < -limit:
		return -limit
	case x > limit:
		return limit
	}
	return x
}

// exp is several times faster than math.Exp, and within 3e-7 of it (relative) for a clamped x.
// It splits x into n·ln 2 + r, and builds 2ⁿ from its bits.
func exp(x float32) float32 {
	const rounder = 3<<22 + 127 // adding it leaves n, plus the exponent's bias, in the low bits
	n := x*math.Log2E + rounder
	r := float32(float64(x) - float64(n-rounder)*math.Ln2)
	return math.Float32frombits(math.Float32bits(n)<<23) * (1 + r*(1+r*(1.0/2+r*(1.0/6+r*(1.0/24+r*(1.0/120+r*(1.0/720)))))))
}
