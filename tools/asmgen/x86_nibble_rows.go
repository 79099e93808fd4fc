package main

import "fmt"

// tallDots is a taller tile's first vector register after its sums. There is one for each row.
const tallDots = nibbleRows * nibbleStreams

// Its others.
const (
	tallLow = tallDots + nibbleRows + iota
	tallHigh
	tallScales
	tallScale
	tallNibbleMask
	tallHighHalves
)

var tallInputs = [nibbleRows]string{"DX", "R10", "R11", "R12"}

// multiplyRows writes a tile that unpacks each line once for several rows, so that they cost no more than its
// memory does. It needs VNNI's 32 registers, and has those of multiplyNibbles beside tallInputs.
func (x x86Nibbles) multiplyRows(rows int) {
	x.nibbleArguments()
	for row := 1; row < rows; row++ {
		x.ins("MOVQ Tile_XStride(DI), %s", tallInputs[row])
		x.ins("ADDQ %s, %s", tallInputs[row-1], tallInputs[row])
	}
	x.constant(tallNibbleMask, 0x0f0f0f0f)
	x.constant(tallHighHalves, 0xffff0000)
	x.eachBlock(rows*nibbleStreams, tallInputs[:rows], func(stream, group int) {
		x.dotRows(rows, stream, group)
		x.scaleRows(rows, stream, group)
	})
}

func (x x86Nibbles) dotRows(rows, stream, group int) {
	for row, input := range tallInputs[:rows] {
		x.ins("VPBROADCASTD Input_Offsets+%d(%s), %s", 4*group, input, x.v(tallDots+row))
	}
	for line := group * groupLines; line < (group+1)*groupLines; line++ {
		x.ins("PREFETCHT0 %s", inRow(stream, line*lineBytes, "AX"))
		x.ins("VMOVUPS %s, %s", inRow(stream, line*lineBytes, "SI"), x.v(tallLow))
		x.shiftRight(tallHigh, tallLow, 4)
		for i, weights := range []int{tallLow, tallHigh} {
			x.op(opAnd, weights, weights, tallNibbleMask)
			for row, input := range tallInputs[:rows] {
				values := fmt.Sprintf("%d(%s)", line*nibblesInWord+4*i, input)
				x.ins("VPDPBUSD.BCST %s, %s, %s", values, x.v(weights), x.v(tallDots+row))
			}
		}
	}
}

func (x x86Nibbles) scaleRows(rows, stream, group int) {
	x.ins("VMOVUPS %s, %s", inRow(stream, scalesLine*lineBytes, "SI"), x.v(tallScales))
	if group == 0 {
		x.ins("PREFETCHT0 %s", inRow(stream, scalesLine*lineBytes, "AX"))
		x.shiftLeft(tallScales, tallScales, 16)
	} else {
		x.op(opAnd, tallScales, tallScales, tallHighHalves)
	}
	for row, input := range tallInputs[:rows] {
		x.ins("VMULPS.BCST Input_Scales+%d(%s), %s, %s", 4*group, input, x.v(tallScales), x.v(tallScale))
		x.ins("VCVTDQ2PS %s, %[1]s", x.v(tallDots+row))
		x.op(opMulAdd, row*nibbleStreams+stream, tallDots+row, tallScale)
	}
}
