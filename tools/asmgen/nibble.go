package main

import "fmt"

// The layout of package nibble.
const (
	nibbleStreams   = 4
	nibbleRows      = 4
	nibbleGroup     = 32
	nibblesInWord   = 8
	groupLines      = nibbleGroup / nibblesInWord
	lineBytes       = 4 * blockValues
	scalesLine      = 2 * groupLines
	nibbleBlockSize = (scalesLine + 1) * lineBytes
)

// A nibbleUnit writes the kernels of package nibble.
type nibbleUnit interface {
	rowUnit
	multiplyNibbles()
}

func writeNibbleKernels(f *file, name string, u nibbleUnit) {
	on := target{name: name}
	f.table("var %sKernels = Kernels{\nName: %[1]q,", name)
	f.entry("Multiply", "Tile", on)
	u.multiplyNibbles()
	x, isX86 := u.(x86Nibbles)
	if isX86 {
		f.entry("roundInputs", "Rounding", on)
		avx2(f).roundInputs()
	} else {
		f.table("roundInputs: roundInputs,")
	}
	if x.hasVNNI {
		f.table("Taller: []func(*Tile){")
		for rows := 2; rows <= nibbleRows; rows++ {
			routine := fmt.Sprintf("multiply%d_%s", rows, name)
			f.routine(routine, "Tile")
			f.table("%d: %s,", rows, routine)
			x.multiplyRows(rows)
		}
		f.table("},")
	}
	f.entry("round", "Args", on)
	u.eachRow(func() { u.sweep(func(part int) { roundBlock(u, part) }) })
	f.table("}")
}

// roundBlock's registers.
const (
	regWeight = iota
	_         // regConstant
	regLevel
	regInverse
	regCrossSum
	regSquareSum
	regWord
	regScales
	regLowest
	regHighest
	regRounder
	regNibbleMask
)

// roundBlock rounds one block of some outputs, each in its own lane.
func roundBlock(u rowUnit, part int) {
	load(u, regLowest, -8)
	load(u, regHighest, 7)
	load(u, regRounder, 3<<22+8) // adding it leaves a level's nibble in the low bits
	u.constant(regNibbleMask, 15)
	for group := range 2 {
		weight := func(k int) { u.loadPart(regWeight, toA, (group*nibbleGroup+k)*u.parts()+part) }
		chooseStep(u, weight)
		load(u, regCrossSum, 0)
		load(u, regSquareSum, 1e-20)
		for line := range groupLines {
			for i := range nibblesInWord {
				weight(line*nibblesInWord + i)
				roundWeight(u, i)
			}
			u.storePart(toY, (group*groupLines+line)*u.parts()+part, regWord)
		}
		fitScale(u, group)
	}
	u.storePart(toY, scalesLine*u.parts()+part, regScales)
}

// chooseStep makes the weight that is furthest from zero the level −8, whatever its sign.
func chooseStep(u rowUnit, weight func(k int)) {
	const most, least = regCrossSum, regSquareSum
	load(u, most, 1e-30)
	load(u, least, 0)
	for k := range nibbleGroup {
		weight(k)
		u.op(opMax, most, most, regWeight)
		u.op(opMin, least, least, regWeight)
	}
	const sign = regLevel
	u.op(opAdd, sign, most, least)
	u.constant(regConstant, 1<<31)
	u.op(opAnd, sign, sign, regConstant)
	with(u, opMul, least, least, -1)
	u.op(opMax, most, most, least)
	u.op(opOr, most, most, sign)
	u.op(opDiv, regInverse, regLowest, most)
}

// roundWeight puts the ith nibble in regWord. The low nibbles are the first four values of k.
func roundWeight(u rowUnit, i int) {
	u.op(opMul, regLevel, regWeight, regInverse)
	u.op(opMax, regLevel, regLevel, regLowest)
	u.op(opMin, regLevel, regLevel, regHighest)
	u.op(opAdd, regLevel, regLevel, regRounder)
	if i == 0 {
		u.op(opAnd, regWord, regLevel, regNibbleMask)
	} else {
		u.op(opAnd, regConstant, regLevel, regNibbleMask)
		u.shiftLeft(regConstant, regConstant, i%4*8+i/4*4)
		u.op(opOr, regWord, regWord, regConstant)
	}
	u.op(opSub, regLevel, regLevel, regRounder)
	u.op(opMulAdd, regCrossSum, regLevel, regWeight)
	u.op(opMulAdd, regSquareSum, regLevel, regLevel)
}

// fitScale takes the scale that leaves the least squared error at the chosen levels.
func fitScale(u rowUnit, group int) {
	const scale = regCrossSum
	u.op(opDiv, scale, regCrossSum, regSquareSum)
	with(u, opMul, scale, scale, 1+0x1.6p-9) // on average, what cutting it to bfloat16 takes away
	if group == 0 {
		u.shiftRight(regScales, scale, 16)
		return
	}
	u.constant(regConstant, 0xffff0000)
	u.op(opAnd, scale, scale, regConstant)
	u.op(opOr, regScales, regScales, scale)
}
