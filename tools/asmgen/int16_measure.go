package main

// A measuringUnit has what it takes to gather a block's arithmetic.Sizes.
type measuringUnit interface {
	rowUnit
	zero(d int)
}

// The vector registers of the routines that measure blocks.
const regLargest, regBits, regAbsolute, regSquares = 2, 3, 4, regPartial

func clearSizes(u measuringUnit) {
	u.zero(regLargest)
	u.zero(regBits)
	for part := range u.parts() {
		u.zero(regSquares + part)
	}
}

// addToSizes takes one part of a unit from regX.
func addToSizes(u measuringUnit, part int) {
	u.op(opOr, regBits, regBits, regX)
	u.op(opAnd, regX, regX, regAbsolute)
	u.op(opMax, regLargest, regLargest, regX)
	u.op(opMul, regX, regX, regX)
	u.op(opAdd, regSquares+part, regSquares+part, regX)
}
