package main

import "math"

// The general registers of the routines that round, beside unitsLeft and unitsInBlock.
const (
	xRow = 1 + iota
	recordRow
	rowsToRound
	measuredAt
	xCursor
	gainCursor
	recordCursor
)

func (n neon) writeInt16Rounding() {
	n.routine("measureInt16_neon", "Rounding")
	n.measureBlocks()
	n.routine("roundInt16_neon", "Rounding")
	n.roundBlocks()
	n.routine("splitInt16_neon", "Splitting")
	n.splitIntegers()
}

// eachRecord writes a whole routine. unit gets values times their gains in regX.
func (n neon) eachRecord(start func(), unit func(part int), end func()) {
	n.field(xRow, "Rounding_X")
	n.field(recordRow, "Rounding_Out")
	n.field(rowsToRound, "Rounding_Rows")
	n.ins("ADD $Rounding_Blocks, R0, R%d", measuredAt)
	n.label("row")
	n.move(xCursor, xRow)
	n.move(recordCursor, recordRow)
	n.field(gainCursor, "Rounding_Gains")
	n.field(unitsLeft, "Rounding_Units")
	n.label("block")
	n.takeBlock()
	start()
	n.label("unit")
	for part := range n.parts() {
		n.access(loadQ, regX, xCursor, 16*part)
		n.access(loadQ, regConstant, gainCursor, 16*part)
		n.op(opMul, regX, regX, regConstant)
		unit(part)
	}
	n.advance(xCursor, 4*blockValues)
	n.advance(gainCursor, 4*blockValues)
	n.countDown(unitsInBlock, 1)
	n.ins("BGT unit")
	end()
	n.ins("ADD $Measured__size, R%d", measuredAt)
	n.ins("CBNZ R%d, block", unitsLeft)
	n.field(anyValue, "Rounding_XStride")
	n.add(xRow, xRow, anyValue)
	n.field(anyValue, "Rounding_OutStride")
	n.add(recordRow, recordRow, anyValue)
	n.countDown(rowsToRound, 1)
	n.ins("BGT row")
	n.ins("RET")
}

func (n neon) measureBlocks() {
	n.begin()
	n.constant(regAbsolute, math.MaxInt32)
	n.eachRecord(func() {
		clearSizes(n)
	}, func(part int) {
		addToSizes(n, part)
	}, func() {
		n.foldRegister(opMax, regLargest)
		fold(n, opAdd, regSquares)
		n.foldRegister(opOr, regBits)
		for i, size := range []int{regLargest, regSquares, regBits} {
			n.access(storeS, size, measuredAt, 4*i)
		}
	})
}

// roundBlocks writes terms of 0, since no tile here has Winograd's form.
func (n neon) roundBlocks() {
	const factor, one, scale, integers = 2, 3, 4, 5
	n.begin()
	load(n, one, 1)
	n.eachRecord(func() {
		n.ins("ADD $Measured_Scale, R%d, R%d", measuredAt, anyValue)
		n.two(loadAllLanes, scale, anyValue)
		n.op(opDiv, factor, one, scale)
		n.ins("MOVW.P ZR, %d(R%d)", recordIntegers, recordCursor)
	}, func(part int) {
		n.op(opMul, regX, regX, factor)
		n.two(fcvtns, integers+part%2, regX)
		if part%2 == 1 {
			n.three(uzp1, integers, integers, integers+1)
			n.access(storeQ, integers, recordCursor, 0)
			n.advance(recordCursor, 16)
		}
	}, func() {
		n.access(storeS, scale, recordCursor, 0)
		n.advance(recordCursor, recordIntegers)
	})
}

// splitIntegers rounds each high byte, so that the low one, which is signed, makes up the rest.
func (n neon) splitIntegers() {
	const first, second, dst, stride = 1, 2, 3, 4
	const firstHigh, firstLow = 2, 4
	n.enter()
	n.field(first, "Splitting_First")
	n.field(second, "Splitting_Second")
	n.field(dst, "Splitting_Dst")
	n.field(stride, "Splitting_PieceStride")
	n.field(unitsLeft, "Splitting_Units")
	n.label("unit")
	for step := range 2 {
		n.access(loadQ, 0, first, 16*step)
		n.access(loadQ, 1, second, 16*step)
		n.two(roundHigh, firstHigh+step, 0)
		n.two(roundHigh2, firstHigh+step, 1)
		n.three(uzp1Bytes, firstLow+step, 0, 1)
	}
	for piece := range unitPieces {
		n.access(storeQ, firstHigh+piece, dst, 0)
		n.add(dst, dst, stride)
	}
	n.advance(first, 2*blockValues)
	n.advance(second, 2*blockValues)
	n.countDown(unitsLeft, 1)
	n.ins("BGT unit")
	n.ins("RET")
}
