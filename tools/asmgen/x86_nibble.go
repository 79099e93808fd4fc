package main

import (
	"fmt"
)

// x86Nibbles multiplies nibbles by bytes: with VPDPBUSD, or else with VPMADDUBSW,
// whose 16-bit sums can hold a whole group, since 32 × 15 × 127 / 2 is under 2¹⁵.
type x86Nibbles struct {
	x86
	hasVNNI bool
}

// The tile's vector registers. Those before them hold its sums.
const (
	x86NibbleMask = 8 + iota
	x86Ones
	x86Dots // one for each part
	_
	x86FirstInputs
	x86SecondInputs
	x86LowNibbles
	x86HighNibbles
)

// The tile's general registers:
//
//	SI  the first stream    R8, R9  one and three times their stride    DX  x    CX  blocks left
//	AX  the prefetch cursor
func (x x86Nibbles) multiplyNibbles() {
	x.nibbleArguments()
	x.constant(x86NibbleMask, 0x0f0f0f0f)
	x.constant(x86Ones, 0x00010001)
	x.eachBlock(nibbleStreams*x.parts(), []string{"DX"}, func(stream, group int) {
		x.dotGroup(stream, group)
		x.scaleGroup(stream, group)
	})
}

func (x x86Nibbles) nibbleArguments() {
	x.arguments("Tile", "W", "SI", "StreamStride", "R8", "X", "DX", "Blocks", "CX", "Out", "BX", "Ahead", "AX")
	x.ins("ADDQ SI, AX")
	x.ins("LEAQ (R8)(R8*2), R9")
}

// eachBlock clears the sums, loops over k, and stores them.
func (x x86Nibbles) eachBlock(sums int, inputs []string, multiply func(stream, group int)) {
	for sum := range sums {
		x.ins("VXORPS X%d, X%[1]d, X%[1]d", sum)
	}
	x.label("block")
	for stream := range nibbleStreams { // in the order in which they lie, if they make one stream
		for group := range 2 {
			multiply(stream, group)
		}
	}
	x.ins("ADDQ Tile_BlockStride(DI), SI")
	x.ins("ADDQ Tile_BlockStride(DI), AX")
	for _, input := range inputs {
		x.ins("ADDQ $Input__size, %s", input)
	}
	x.ins("DECQ CX")
	x.ins("JGT block")
	for sum := range sums {
		x.ins("VMOVUPS %s, %d(BX)", x.v(sum), sum*x.vectorBytes())
	}
	x.leave()
}

func (x x86Nibbles) dotGroup(stream, group int) {
	offset := fmt.Sprintf("Input_Offsets+%d(DX)", 4*group)
	if x.hasVNNI {
		x.ins("VPBROADCASTD %s, %s", offset, x.v(x86Dots))
	}
	for i := range groupLines {
		line := group*groupLines + i
		x.ins("PREFETCHT0 %s", inRow(stream, line*lineBytes, "AX"))
		x.ins("VPBROADCASTD %d(DX), %s", line*nibblesInWord, x.v(x86FirstInputs))
		x.ins("VPBROADCASTD %d(DX), %s", line*nibblesInWord+4, x.v(x86SecondInputs))
		for part := range x.parts() {
			x.ins("VMOVUPS %s, %s", inRow(stream, line*lineBytes+part*x.vectorBytes(), "SI"), x.v(x86LowNibbles))
			x.shiftRight(x86HighNibbles, x86LowNibbles, 4)
			x.dot(x86Dots+part, x86LowNibbles, x86FirstInputs, i == 0)
			x.dot(x86Dots+part, x86HighNibbles, x86SecondInputs, false)
		}
	}
	if x.hasVNNI {
		return
	}
	x.ins("VPBROADCASTD %s, %s", offset, x.v(x86FirstInputs))
	for part := range x.parts() {
		dots := x.v(x86Dots + part)
		x.ins("VPMADDWD %s, %s, %[2]s", x.v(x86Ones), dots)
		x.ins("VPADDD %s, %s, %[2]s", x.v(x86FirstInputs), dots)
	}
}

// dot adds the products of some bytes' low nibbles to a register.
func (x x86Nibbles) dot(dots, weights, inputs int, isFirst bool) {
	x.op(opAnd, weights, weights, x86NibbleMask)
	switch {
	case x.hasVNNI:
		x.ins("VPDPBUSD %s, %s, %s", x.v(inputs), x.v(weights), x.v(dots))
	case isFirst:
		x.ins("VPMADDUBSW %s, %s, %s", x.v(inputs), x.v(weights), x.v(dots))
	default:
		x.ins("VPMADDUBSW %s, %s, %[2]s", x.v(inputs), x.v(weights))
		x.ins("VPADDW %s, %s, %[2]s", x.v(weights), x.v(dots))
	}
}

func (x x86Nibbles) scaleGroup(stream, group int) {
	const inputScale, highHalves, scales = x86FirstInputs, x86SecondInputs, x86LowNibbles
	x.ins("VBROADCASTSS Input_Scales+%d(DX), %s", 4*group, x.v(inputScale))
	if group == 0 {
		x.ins("PREFETCHT0 %s", inRow(stream, scalesLine*lineBytes, "AX"))
	} else {
		x.constant(highHalves, 0xffff0000)
	}
	for part := range x.parts() {
		x.ins("VMOVUPS %s, %s", inRow(stream, scalesLine*lineBytes+part*x.vectorBytes(), "SI"), x.v(scales))
		if group == 0 {
			x.shiftLeft(scales, scales, 16)
		} else {
			x.op(opAnd, scales, scales, highHalves)
		}
		x.op(opMul, scales, scales, inputScale)
		x.ins("VCVTDQ2PS %s, %[1]s", x.v(x86Dots+part))
		x.op(opMulAdd, stream*x.parts()+part, x86Dots+part, scales)
	}
}
