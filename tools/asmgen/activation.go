package main

import "math"

// A vectorOp is an instruction of the form d = a op b.
type vectorOp int

const (
	opAdd vectorOp = iota
	opSub
	opMul
	opDiv
	opMin    // NaN if a is NaN
	opMax    // NaN if a is NaN
	opMulAdd // d += a·b, rounded once
	opAnd
	opOr
	opAddIntegers
)

// A vectorUnit is what the activations need of an instruction set. They are
// written once against it, and use registers 0 to 7.
type vectorUnit interface {
	op(op vectorOp, d, a, b int)
	constant(d int, bits uint32)
	// opConstant is op with a constant for b. It may overwrite regConstant.
	opConstant(op vectorOp, d, a int, bits uint32)
	// horner computes sum·at + a constant, for a sum in regSeries or regSeriesNext, and returns which has the result.
	horner(sum, at int, bits uint32) int
	shiftLeft(d, a, bits int)
	// loadSlope fills a register with LeakyReLU's slope.
	loadSlope(d int)
}

// The activations' registers. Each activation turns regX into its result.
const (
	regX = iota
	regConstant
	regArgument
	regScale
	regSeries
	regSeriesNext
	regMagnitude
	regTail
)

var activations = []struct {
	name  string
	apply func(vectorUnit)
}{
	{"None", func(vectorUnit) {}},
	{"ReLU", relu},
	{"GELU", gelu},
	{"GELUTanh", geluTanh},
	{"SiLU", silu},
	{"Sigmoid", sigmoid},
	{"Tanh", tanh},
	{"LeakyReLU", leakyReLU},
}

// Adding rounder rounds to an integer, and leaves that plus the exponent's bias in the low bits.
const rounder = 3<<22 + 127

// farOut is where every gate is exactly 0 or 1. Clamping there keeps ∞·0 away.
const farOut = 1e4

func load(v vectorUnit, d int, value float64) { v.constant(d, math.Float32bits(float32(value))) }

// with computes d = a op value.
func with(v vectorUnit, op vectorOp, d, a int, value float64) {
	v.opConstant(op, d, a, math.Float32bits(float32(value)))
}

// polynomial evaluates the coefficients, highest power first, and returns the register of the result.
func polynomial(v vectorUnit, at int, coefficients ...float64) int {
	sum := regSeries
	load(v, sum, coefficients[0])
	for _, c := range coefficients[1:] {
		sum = v.horner(sum, at, math.Float32bits(float32(c)))
	}
	return sum
}

// splitExponent takes exp(regArgument) apart as 2ⁿ·eʳ, with |r| ≤ ½·ln 2. It leaves 2ⁿ in regScale, and r in regArgument.
func splitExponent(v vectorUnit) {
	const ln2High = 0.693359375 // few enough bits that n times it is exact
	const r, n = regArgument, regSeries
	load(v, regScale, rounder)
	with(v, opMulAdd, regScale, r, math.Log2E)
	with(v, opSub, n, regScale, rounder)
	v.shiftLeft(regScale, regScale, 23)
	with(v, opMulAdd, r, n, -ln2High)
	with(v, opMulAdd, r, n, ln2High-math.Ln2)
}

// exp replaces regArgument by its exponential. From 88.4 up, n is 128 and the result is +∞.
func exp(v vectorUnit) {
	const r = regArgument
	with(v, opMin, r, r, 89)
	with(v, opMax, r, r, -87)
	splitExponent(v)
	series := polynomial(v, r, 1.0/720, 1.0/120, 1.0/24, 1.0/6, 0.5, 1, 1)
	v.op(opMul, r, series, regScale)
}

// gate computes x / (1 + exp(regArgument)).
func gate(v vectorUnit) {
	exp(v)
	with(v, opAdd, regArgument, regArgument, 1)
	with(v, opMax, regX, regX, -farOut)
	v.op(opDiv, regX, regX, regArgument)
}

func relu(v vectorUnit) {
	with(v, opMax, regX, regX, 0)
	// x86 keeps −0 and Arm does not. Adding +0 gives both the same bits.
	with(v, opAdd, regX, regX, 0)
}

// leakyReLU computes max(x, 0) + slope·min(x, 0), which is right for a slope of any size and sign.
func leakyReLU(v vectorUnit) {
	with(v, opMin, regArgument, regX, 0)
	relu(v)
	v.loadSlope(regScale)
	v.op(opMulAdd, regX, regArgument, regScale)
}

func sigmoid(v vectorUnit) {
	with(v, opMul, regArgument, regX, -1)
	exp(v)
	load(v, regX, 1)
	v.op(opAdd, regArgument, regArgument, regX)
	v.op(opDiv, regX, regX, regArgument)
}

func silu(v vectorUnit) {
	with(v, opMul, regArgument, regX, -1)
	gate(v)
}

// geluTanh uses ½(1 + tanh u) = 1/(1 + exp(−2u)), with u = √(2/π)·(x + 0.044715·x³).
func geluTanh(v vectorUnit) {
	scale := -2 * math.Sqrt(2/math.Pi)
	v.op(opMul, regArgument, regX, regX)
	v.op(opMul, regArgument, polynomial(v, regArgument, scale*0.044715, scale), regX)
	gate(v)
}

// gelu computes max(x, 0) − |x|·Φ(−|x|), with Φ from Abramowitz and Stegun's
// formula 7.1.26 for erf, whose error is under 1.5e-7.
func gelu(v vectorUnit) {
	v.opConstant(opAnd, regMagnitude, regX, math.MaxInt32)
	with(v, opMin, regMagnitude, regMagnitude, farOut)
	v.op(opMul, regArgument, regMagnitude, regMagnitude)
	with(v, opMul, regArgument, regArgument, 0.5)
	exp(v)

	denominator := polynomial(v, regMagnitude, 0.3275911/math.Sqrt2, 1)
	load(v, regTail, 1)
	v.op(opDiv, regTail, regTail, denominator)
	series := polynomial(v, regTail, 1.061405429/2, -1.453152027/2, 1.421413741/2, -0.284496736/2, 0.254829592/2)
	v.op(opMul, regTail, regTail, series)
	v.op(opDiv, regTail, regTail, regArgument)
	v.op(opMul, regTail, regTail, regMagnitude)
	relu(v)
	v.op(opSub, regX, regX, regTail)
}

// tanh computes e/(e + 2), where e = exp(2x) − 1 is found without cancellation.
func tanh(v vectorUnit) {
	const r, saturated = regArgument, 10
	with(v, opMin, r, regX, saturated)
	with(v, opMax, r, r, -saturated)
	v.op(opAdd, r, r, r)
	splitExponent(v)
	series := polynomial(v, r, 1.0/5040, 1.0/720, 1.0/120, 1.0/24, 1.0/6, 0.5, 1)
	v.op(opMul, r, series, r)
	with(v, opSub, regX, regScale, 1)
	v.op(opMulAdd, regX, r, regScale)
	with(v, opAdd, r, regX, 2)
	v.op(opDiv, regX, regX, r)
}
