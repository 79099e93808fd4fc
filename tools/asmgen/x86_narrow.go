package main

import "fmt"

// finishNarrow writes the last step for a bfloat16 y on AVX-512: apply the activation, round, store.
// Its registers are those of finish, but AX and R11 count y's bytes.
func (x x86) finishNarrow(activation func(vectorUnit)) {
	x.finishingArguments()
	x.ins("LEAQ (CX)(CX*1), R11")
	x.ins("ANDQ $%d, CX", x.lanes-1)
	x.ins("ANDQ $%d, R11", -2*x.lanes)
	x.maskFirstLanes()
	vector := func(nth int) {
		x.ins("VMOVUPS %d(SI)(AX*2), %s", nth*x.vectorBytes(), x.v(regX))
		activation(x)
		x.roundToBF16(fmt.Sprint("K", 2+nth))
		x.ins("VPMOVDW %s, %d(DX)(AX*1)", x.v(regArgument), nth*2*x.lanes)
	}
	loop := func(name string, copies int, after string) {
		x.whileVectorsFit(name, copies*2*x.lanes, after, func() { x.interleave(copies, nil, vector) })
	}
	wholeVectors := func() {
		loop("several", x.copiesThatFit(nil, vector), "singly")
		loop("singly", 1, "edge")
	}
	partialVector := func() {
		x.ins("VMOVUPS.Z (SI)(AX*2), K1, %s", x.v(regX))
		activation(x)
		x.roundToBF16("K2")
		x.ins("VPMOVDW %s, K1, (DX)(AX*1)", x.v(regArgument))
	}
	x.finishRows(wholeVectors, partialVector)
}

// roundToBF16 leaves regX in the low halves of regArgument, as narrow rounds it. The CPU's own
// conversion would flush the smallest numbers to zero.
func (x x86) roundToBF16(isNaN string) {
	value, rounded := x.v(regX), x.v(regArgument)
	x.shiftRight(regArgument, regX, 16)
	x.fromConstant("VPANDD", regArgument, regArgument, 1)
	x.fromConstant("VPADDD", regArgument, regArgument, 0x7fff)
	x.ins("VPADDD %s, %s, %[2]s", value, rounded)
	x.ins("VCMPPS $3, %s, %[1]s, %s", value, isNaN)
	x.ins("VPORD.BCST constants<>+%d(SB), %s, %s, %s", x.constantOffset(quietNaNBit), value, isNaN, rounded)
	x.shiftRight(regArgument, regArgument, 16)
}
