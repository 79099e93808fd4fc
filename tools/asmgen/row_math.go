package main

import "math"

// The routines here are described in rows.Arithmetic.

// reduce combines a row's values, which term leaves in a register, and fills regPartial with the result.
func reduce(u rowUnit, op vectorOp, start float64, term func(part int) int) {
	for part := range u.parts() {
		load(u, regPartial+part, start)
	}
	u.sweep(func(part int) {
		u.op(op, regPartial+part, regPartial+part, term(part))
	})
	fold(u, op, regPartial)
}

// fold combines a block of partial results, and fills their first register with the result.
func fold(u rowUnit, op vectorOp, first int) {
	for half := u.parts() / 2; half > 0; half /= 2 {
		for part := range half {
			u.op(op, first+part, first+part, first+half+part)
		}
	}
	u.foldRegister(op, first)
}

// largest starts at the lowest finite number, so that subtracting it from −∞ gives no NaN.
func largest(u rowUnit) {
	reduce(u, opMax, -math.MaxFloat32, func(part int) int {
		u.loadPart(regX, toA, part)
		return regX
	})
}

func magnitude(u rowUnit) {
	u.constant(regParameter, math.MaxInt32)
	reduce(u, opMax, 0, func(part int) int {
		if part == 0 {
			u.prefetchAhead()
		}
		u.loadPart(regX, toA, part)
		u.op(opAnd, regX, regX, regParameter)
		return regX
	})
	u.storeFirst(toB, regPartial)
}

func addSquares(u rowUnit) {
	u.loadFirst(regParameter, toB)
	each(u, func(part int) {
		u.op(opMul, regX, regX, regParameter)
		u.op(opMul, regX, regX, regX)
		u.loadPart(regArgument, toY, part)
		u.op(opAdd, regX, regX, regArgument)
	})
}

// decay replaces v by 2^((v − top)·P1), for v ≤ top. It is exactly 1 at top, and exactly 0 from 2⁻¹²⁷ down.
func decay(u rowUnit, v, top int) {
	const whole = regSeries
	u.op(opSub, whole, v, top)
	u.op(opMul, whole, whole, regParameter+1)
	with(u, opMax, v, whole, -127)
	with(u, opAdd, regScale, v, rounder)
	with(u, opSub, whole, regScale, rounder)
	u.op(opSub, v, v, whole)
	u.shiftLeft(regScale, regScale, 23)
	// The best fit to 2ˣ from −½ to ½ that is 1 at 0. Its relative error is under 1e-7.
	series := polynomial(u, v, 0.00132647272, 0.00967151281, 0.0555073374, 0.240222421, 0.693146978, 1)
	u.op(opMul, v, series, regScale)
}

func exponentiate(u rowUnit) {
	kept := []int{regParameter, regParameter + 1}
	for part := range u.parts() {
		load(u, regPartial+part, 0)
		kept = append(kept, regPartial+part)
	}
	u.sweepInterleaved(kept, func(part int) {
		partial := regPartial + part%u.parts()
		u.loadPart(regX, toA, part)
		decay(u, regX, regParameter)
		u.storePart(toY, part, regX)
		u.op(opAdd, partial, partial, regX)
	})
	fold(u, opAdd, regPartial)
	u.storeFirst(toC, regPartial)
}

func rebase(u rowUnit) {
	const oldFactor, newFactor, top = regX, regArgument, regMagnitude
	u.sweep(func(part int) {
		u.loadPart(oldFactor, toA, part)
		u.loadPart(newFactor, toC, part)
		u.op(opMax, top, oldFactor, newFactor)
		u.storePart(toA, part, top)
		decay(u, oldFactor, top)
		decay(u, newFactor, top)
		u.loadPart(regTail, toY, part)
		u.op(opMul, regTail, regTail, oldFactor)
		u.loadPart(top, toB, part)
		u.op(opMulAdd, regTail, top, newFactor)
		u.storePart(toY, part, regTail)
		u.storePart(toB, part, oldFactor)
		u.storePart(toC, part, newFactor)
	})
}

// each maps a row: body turns regX from A's values into Y's.
func each(u rowUnit, body func(part int)) {
	u.sweep(func(part int) {
		u.loadPart(regX, toA, part)
		body(part)
		u.storePart(toY, part, regX)
	})
}

func blend(u rowUnit) {
	u.loadFirst(regParameter, toB)
	u.loadFirst(regParameter+1, toC)
	each(u, func(part int) {
		u.op(opMul, regX, regX, regParameter+1)
		u.loadPart(regArgument, toY, part)
		u.op(opMulAdd, regX, regArgument, regParameter)
	})
}

func scale(u rowUnit) { each(u, func(int) { u.op(opMul, regX, regX, regParameter) }) }

func multiply(u rowUnit) { each(u, func(part int) { times(u, regX, toB, part) }) }

func multiplyAdd(u rowUnit) {
	u.sweep(func(part int) {
		u.loadPart(regX, toY, part)
		u.loadPart(regArgument, toA, part)
		u.loadPart(regConstant, toB, part)
		u.op(opMulAdd, regX, regArgument, regConstant)
		u.storePart(toY, part, regX)
	})
}

func sigmoidGate(u rowUnit) {
	u.sweepInterleaved(nil, func(part int) {
		u.loadPart(regArgument, toA, part)
		with(u, opMul, regArgument, regArgument, -1)
		exp(u)
		with(u, opAdd, regArgument, regArgument, 1)
		u.loadPart(regX, toB, part)
		u.op(opDiv, regX, regX, regArgument)
		u.storePart(toY, part, regX)
	})
}

func add(u rowUnit) {
	each(u, func(part int) {
		u.loadPart(regConstant, toB, part)
		u.op(opAdd, regX, regX, regConstant)
	})
}

func times(u rowUnit, v int, by pointer, part int) {
	u.loadPart(regConstant, by, part)
	u.op(opMul, v, v, regConstant)
}

// deviation returns the register of a part of A, less the centre in regParameter.
func deviation(u rowUnit, part int) int {
	u.loadPart(regX, toA, part)
	u.op(opSub, regX, regX, regParameter)
	return regX
}

func sum(u rowUnit) {
	u.loadFirst(regParameter, toB)
	reduce(u, opAdd, 0, func(part int) int { return deviation(u, part) })
	u.storeFirst(toC, regPartial)
}

func moments(u rowUnit) {
	const squares = regArgument // one for each part
	u.loadFirst(regParameter, toB)
	for part := range u.parts() {
		load(u, squares+part, 0)
	}
	reduce(u, opAdd, 0, func(part int) int {
		if part == 0 {
			u.prefetchPart(toY)
		}
		d := deviation(u, part)
		u.op(opMulAdd, squares+part, d, d)
		return d
	})
	fold(u, opAdd, squares)
	u.storeFirst(toC, regPartial)
	u.storeFirst(toB, squares)
}

func normalize(u rowUnit) {
	each(u, func(part int) {
		if part == 0 {
			u.prefetchAhead()
		}
		u.op(opSub, regArgument, regX, regParameter)
		u.op(opSub, regArgument, regArgument, regParameter+1)
		u.op(opMul, regArgument, regArgument, regParameter+2)
		u.loadPart(regConstant, toB, part)
		u.loadPart(regX, toC, part)
		u.op(opMulAdd, regX, regArgument, regConstant)
	})
}

func rotatePairs(u rowUnit) {
	each(u, func(part int) {
		u.swapPairs(regArgument, regX)
		times(u, regX, toB, part)
		u.loadPart(regConstant, toC, part)
		u.op(opMulAdd, regX, regArgument, regConstant)
	})
}

func rotateHalves(u rowUnit) {
	const first, second, cos, sin = regX, regArgument, regScale, regSeries
	u.sweep(func(part int) {
		u.loadPart(first, toY, part)
		u.loadPart(second, toA, part)
		u.loadPart(cos, toB, part)
		u.loadPart(sin, toC, part)
		u.op(opMul, regTail, second, cos)
		u.op(opMulAdd, regTail, first, sin)
		u.storePart(toA, part, regTail)
		with(u, opMul, second, second, -1)
		u.op(opMul, first, first, cos)
		u.op(opMulAdd, first, second, sin)
		u.storePart(toY, part, first)
	})
}
