package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// An int16Tile sums each block in registers, and then adds it to sums in memory. Its general registers:
//
//	SI, R15  rows 0 and 4 of x    R8, R9    one and three times their stride
//	BX       the panel            R10, R11  one and three stream strides
//	R12      the shared copy      R14       how far the next four chunks move the panel
//	R13      the block's scales   DX        the prefetch cursor
//	CX       units left in the block
type int16Tile struct {
	x      x86Int16
	source source
	role   role
	rows   int
}

var int16RowRegisters = [...]string{"SI", "R15"}

func (t int16Tile) rowBases() []string { return int16RowRegisters[:(t.rows+3)/4] }

func (t int16Tile) inX(row, offset int) string { return inRow(row%4, offset, int16RowRegisters[row/4]) }

func (t int16Tile) isLone() bool { return t.role == streaming || t.role == linear }

// isWinograd is false for the lowest tiles, which are limited by their loads.
func (t int16Tile) isWinograd() bool {
	return t.x.int16Form == winograd && t.rows >= tuning.WinogradRows
}

// sumsTerms reports whether t works out the weights' terms of Winograd's product, which compact panels lack.
func (t int16Tile) sumsTerms() bool { return t.isWinograd() && t.source == compactPanel }

// copies returns how many sets of sums take the steps in turn, to hide the dot product's latency.
func (t int16Tile) copies() int {
	if t.x.int16Form == multiplyThenAdd || t.isWinograd() {
		return 1
	}
	return (3 + t.rows) / t.rows
}

// The vector registers are the sums, the weights of one step or of three, as many values of x, and spares.
func (t int16Tile) sum(row, column, step int) int {
	return (step%t.copies()*t.rows+row)*int16Columns + column
}

func (t int16Tile) heldSteps() int {
	if t.isWinograd() {
		return 3
	}
	return 1
}

func (t int16Tile) weights(held, column int) int {
	return (t.copies()*t.rows+held)*int16Columns + column
}

func (t int16Tile) value(held int) int { return t.weights(t.heldSteps(), held) }

func (t int16Tile) spare(n int) int { return t.value(t.heldSteps()) + n }

func (t int16Tile) term(column int) int { return t.spare(2 + column) }

// AVX-512 keeps these to decode compact weights. K1 and K2 then have a word's first byte and its second.
func (t int16Tile) multipliers() int { return t.x.registers - 1 }

func (t int16Tile) lowNibbles() int { return t.x.registers - 2 }

func (t int16Tile) write() {
	x := t.x
	t.prepare()
	x.label("block")
	x.ins("MOVL $%d, CX", blockUnits)
	x.ins("CMPQ CX, Tile_units(DI)")
	x.ins("CMOVQGT Tile_units(DI), CX")
	x.ins("SUBQ CX, Tile_units(DI)")
	t.startBlock()

	x.ins("PCALIGN $32")
	x.label("unit")
	t.multiplyUnit()
	for _, base := range t.rowBases() {
		x.ins("ADDQ $%d, %s", 4*unitSteps, base)
	}
	if t.usesCopy() {
		x.ins("ADDQ $%d, R12", unitSteps*t.stepBytes())
	}
	x.ins("DECQ CX")
	x.ins("JNE unit")

	t.endBlock()
	x.ins("CMPQ Tile_units(DI), $0")
	x.ins("JGT block")
	x.leave()
}

func (t int16Tile) usesCopy() bool { return t.role == widening || t.source == decodedCopy }

func (t int16Tile) stepBytes() int { return int16Columns * t.x.vectorBytes() }

// chunkBytes returns the size of a chunk as it is stored.
func (t int16Tile) chunkBytes() int {
	if t.source == plainPanel {
		return t.stepBytes()
	}
	return 3 * t.x.vectorBytes()
}

// unitChunks returns the chunks in a unit. A compact one has two steps.
func (t int16Tile) unitChunks() int {
	if t.source == plainPanel {
		return turnChunks
	}
	return turnChunks / 2
}

func (t int16Tile) sideBytes() int {
	if t.source == plainPanel {
		return 2 * t.stepBytes()
	}
	return t.stepBytes() / 4
}

func (t int16Tile) prepare() {
	x := t.x
	x.tileArguments()
	x.ins("LEAQ (R8)(R8*2), R9")
	x.ins("LEAQ (SI)(R8*4), R15")
	x.ins("LEAQ (R10)(R10*2), R11")
	x.ins("ADDQ $%d, CX", unitSteps-1)
	x.ins("SHRQ $3, CX")
	x.ins("MOVQ CX, Tile_units(DI)")
	x.ins("MOVQ Tile_Ahead(DI), DX")
	x.ins("MOVQ Tile_Table(DI), R13")
	x.ins("MOVQ Tile_Widened(DI), R12")
	t.pointAt("Start")
	x.ins("MOVQ AX, Tile_before(DI)")
	x.ins("MOVQ CX, Tile_beforeStride(DI)")
	if !t.isLone() {
		t.prefetchSums()
		t.pointAt("Out")
		t.prefetchSums()
	}
	// The two halves of a turn move the panel by different distances, which an exclusive or swaps.
	x.ins("LEAQ (R11)(R10*1), R14")
	x.ins("MOVQ %s, AX", turnStride)
	x.ins("SUBQ R14, AX")
	x.ins("XORQ R14, AX")
	x.ins("MOVQ AX, Tile_swap(DI)")
	if !t.isLone() {
		x.ins("IMUL3Q $%d, Tile_AheadStep(DI), AX", t.chunkBytes()*t.unitChunks()/turnChunks)
		x.ins("ADDQ $%d, AX", cacheLine-1)
		x.ins("SHRQ $6, AX")
		x.ins("MOVQ AX, Tile_turnStep(DI)")
	}
	if t.source == compactPanel && x.is512() {
		x.broadcastTable("·Multipliers(SB)", t.multipliers())
		x.constant(t.lowNibbles(), 0x0f0f0f0f)
		x.ins("MOVQ $0x5555555555555555, AX")
		x.ins("KMOVQ AX, K1")
		x.ins("KNOTQ K1, K2")
	}
}

// pointAt loads AX with a field that holds sums, and CX with their stride.
func (t int16Tile) pointAt(field string) {
	t.x.ins("MOVQ Tile_%s(DI), AX", field)
	t.x.ins("MOVQ Tile_%sStride(DI), CX", field)
}

func (t int16Tile) prefetchSums() {
	for row := range t.rows {
		if row > 0 {
			t.x.ins("ADDQ CX, AX")
		}
		for offset := 0; offset < t.stepBytes(); offset += cacheLine {
			t.x.ins("PREFETCHT0 %d(AX)", offset)
		}
	}
}

func (t int16Tile) startBlock() {
	x := t.x
	for offset := 0; offset < t.sideBytes() && t.source != decodedCopy; offset += cacheLine {
		x.ins("PREFETCHT0 %d(R13)", offset+tuning.ScalesAhead*t.sideBytes())
	}
	for sum := range t.weights(0, 0) {
		if t.isWinograd() {
			x.ins("VPBROADCASTD %s, %s", t.inX(sum/int16Columns, 0), x.v(sum))
		} else {
			x.zero(sum)
		}
	}
	for column := 0; column < int16Columns && t.sumsTerms(); column++ {
		x.zero(t.term(column))
	}
}

// multiplyUnit takes two steps in Winograd's form and then a plain one, which keeps four pipes busy.
func (t int16Tile) multiplyUnit() {
	x := t.x
	for first := 0; first < unitSteps; first += t.heldSteps() {
		steps := min(t.heldSteps(), unitSteps-first)
		for held := range steps {
			t.prefetch(first + held)
			t.loadWeights(first+held, held)
			t.advance(first + held)
		}
		for column := 0; column < int16Columns && t.sumsTerms(); column++ {
			x.dotWords(t.term(column), t.weights(0, column), t.weights(1, column), t.spare(0))
		}
		for row := range t.rows {
			for held := range steps {
				x.ins("VPBROADCASTD %s, %s", t.inX(row, recordIntegers+4*(first+held)), x.v(t.value(held)))
			}
			t.multiplyRow(row, first, steps)
		}
	}
}

// multiplyRow takes a pair of steps, a plain one, or both. Their order gains 2% on Zen 5.
func (t int16Tile) multiplyRow(row, first, steps int) {
	x := t.x
	for column := range int16Columns {
		if steps > 1 {
			for held := range 2 {
				x.ins("VPADDW %s, %s, %s", x.v(t.weights(1-held, column)), x.v(t.value(held)), x.v(t.spare(held)))
			}
			x.dotWords(t.sum(row, column, first), t.spare(0), t.spare(1), 0)
		}
		if other := int16Columns - 1 - column; steps%2 == 1 {
			x.dotWords(t.sum(row, other, first), t.weights(steps-1, other), t.value(steps-1), t.spare(0))
		}
	}
}

// chunkOf returns which of the four chunks at BX has a step.
func (t int16Tile) chunkOf(step int) int { return step * t.unitChunks() / unitSteps % 4 }

func (t int16Tile) loadWeights(step, held int) {
	x := t.x
	if t.source == compactPanel {
		t.decode(step, held)
	}
	for column := range int16Columns {
		w, inCopy := x.v(t.weights(held, column)), step*t.stepBytes()+column*x.vectorBytes()
		switch {
		case t.source == plainPanel:
			x.ins("VMOVUPS %s, %s", inStream(t.chunkOf(step), column*x.vectorBytes(), "BX"), w)
		case t.source == decodedCopy:
			x.ins("VMOVUPS %d(R12), %s", inCopy, w)
		case t.role == widening:
			x.ins("VMOVUPS %s, %d(R12)", w, inCopy)
		}
	}
}

// decode multiplies each byte by the power of two that its code names, and the word's other byte by 0.
func (t int16Tile) decode(step, held int) {
	x, spare := t.x, t.spare(0)
	inChunk := func(vector int) string { return inStream(t.chunkOf(step), vector*x.vectorBytes(), "BX") }
	x.ins("VMOVUPS %s, %s", inChunk(2), x.v(spare))
	if step%2 == 1 {
		x.shiftRight(spare, spare, 4)
	}
	t.lookUp(held, spare)
	x.ins("VMOVUPS %s, %s", inChunk(step%2), x.v(spare))
	for column := range int16Columns {
		x.ins("VPMADDUBSW %s, %s, %[1]s", x.v(t.weights(held, column)), x.v(spare))
	}
}

// lookUp puts the multipliers for some codes' low nibbles where the weights go.
func (t int16Tile) lookUp(held, codes int) {
	x, shuffle := t.x, "VPERMB" // which needs no mask, but VBMI, as every CPU with that form has
	if !x.is512() {
		x.broadcastTable("·Multipliers(SB)", t.value(0))
		for column, mask := range [int16Columns]uint32{0x000f000f, 0x0f000f00} { // code 0 stands for 0
			x.opConstant(opAnd, t.weights(held, column), codes, mask)
			x.ins("VPSHUFB %s, %s, %[1]s", x.v(t.weights(held, column)), x.v(t.value(0)))
		}
		return
	}
	operands := x.v(t.multipliers()) + ", " + x.v(codes)
	if t.x.int16Form != winograd {
		x.op(opAnd, codes, codes, t.lowNibbles())
		shuffle, operands = "VPSHUFB", x.v(codes)+", "+x.v(t.multipliers())
	}
	for column := range int16Columns {
		x.ins("%s.Z %s, K%d, %s", shuffle, operands, 1+column, x.v(t.weights(held, column)))
	}
}

// advance moves the panel on after every four chunks, and a lone tile's cursor with it.
func (t int16Tile) advance(step int) {
	if t.source == decodedCopy || t.chunkOf(step) < 3 || t.chunkOf(step+1) > 0 {
		return
	}
	t.x.ins("ADDQ R14, BX")
	if t.isLone() {
		t.x.ins("ADDQ R14, DX")
	}
	t.x.ins("XORQ Tile_swap(DI), R14")
}

// prefetch fetches a lone tile's whole chunks. Any other fetches a line of each stream, which is enough for a share.
func (t int16Tile) prefetch(step int) {
	x := t.x
	if t.role == sparse { // one chunk of one stream
		if step%4 == 0 {
			x.ins("PREFETCHT0 %d(DX)", step/4*cacheLine)
		}
		if step == unitSteps-1 {
			x.ins("ADDQ Tile_turnStep(DI), DX")
		}
		return
	}
	if !t.isLone() {
		if step == 0 {
			x.ins("MOVQ DX, AX")
			x.ins("ADDQ Tile_turnStep(DI), DX")
		} else {
			x.ins("ADDQ Tile_AheadStride(DI), AX")
		}
		x.ins("PREFETCHT0 (AX)")
		return
	}
	fetch := "PREFETCHT0"
	if t.role == linear {
		fetch = "PREFETCHNTA"
	}
	startsChunk := step == 0 || t.chunkOf(step) != t.chunkOf(step-1)
	for offset := 0; offset < t.chunkBytes() && startsChunk; offset += cacheLine {
		x.ins("%s %s", fetch, inStream(t.chunkOf(step), offset, "DX"))
	}
}

// endBlock adds each integer sum, times both of its scales, to the sums so far.
func (t int16Tile) endBlock() {
	x, xScale := t.x, t.value(0)
	scale := func(column int) int { return t.weights(0, column) }
	for column := range int16Columns {
		t.loadSide(scale(column), column)
	}
	t.chooseDestination()
	for row := range t.rows {
		if row > 0 {
			x.ins("ADDQ Tile_beforeStride(DI), AX")
			x.ins("ADDQ Tile_afterStride(DI), CX")
		}
		x.ins("VBROADCASTSS %s, %s", t.inX(row, recordIntegers), x.v(xScale))
		for column := range int16Columns {
			sum := t.sum(row, column, 0)
			for other := 1; other < t.copies(); other++ {
				x.ins("VPADDD %s, %s, %[2]s", x.v(t.sum(row, column, other)), x.v(sum))
			}
			if t.isWinograd() {
				x.ins("VPADDD %s, %s, %[2]s", x.v(t.term(column)), x.v(sum))
			}
			x.ins("VCVTDQ2PS %s, %[1]s", x.v(sum))
			x.op(opMul, sum, sum, scale(column))
			x.ins("VFMADD213PS %d(AX), %s, %s", column*x.vectorBytes(), x.v(xScale), x.v(sum))
			x.ins("VMOVUPS %s, %d(CX)", x.v(sum), column*x.vectorBytes())
		}
	}
	x.ins("MOVQ Tile_Decoded(DI), AX")
	x.ins("MOVQ AX, Tile_before(DI)")
	x.ins("MOVQ $%d, Tile_beforeStride(DI)", t.stepBytes())
	for _, base := range t.rowBases() {
		x.ins("ADDQ $%d, %s", 2*recordIntegers, base)
	}
	x.ins("ADDQ $%d, R13", t.sideBytes())
	if t.usesCopy() {
		x.ins("ADDQ $%d, R12", 2*t.stepBytes())
	}
}

// chooseDestination points AX at the sums so far, and CX at their next place. Until the last block that is Decoded,
// whose rows cannot push each other out of the L1 cache.
func (t int16Tile) chooseDestination() {
	x := t.x
	x.ins("MOVQ Tile_Decoded(DI), CX")
	x.ins("MOVL $%d, AX", t.stepBytes())
	x.ins("CMPQ Tile_units(DI), $0")
	x.ins("CMOVQEQ Tile_Out(DI), CX")
	x.ins("CMOVQEQ Tile_OutStride(DI), AX")
	x.ins("MOVQ AX, Tile_afterStride(DI)")
	x.ins("MOVQ Tile_before(DI), AX")
}

// loadSide gets a column's scales, and any terms. The shared copy has both after each block.
func (t int16Tile) loadSide(scale, column int) {
	x, side := t.x, "R13"
	if t.usesCopy() {
		side = "R12"
	}
	scales := fmt.Sprintf("%d(%s)", column*x.vectorBytes(), side)
	terms := fmt.Sprintf("%d(%s)", t.stepBytes()+column*x.vectorBytes(), side)
	if t.source != compactPanel {
		x.ins("VMOVUPS %s, %s", scales, x.v(scale))
		if t.isWinograd() {
			x.ins("VMOVUPS %s, %s", terms, x.v(t.term(column)))
		}
		return
	}
	if t.sumsTerms() {
		x.zero(scale)
		x.ins("VPSUBD %s, %s, %[1]s", x.v(t.term(column)), x.v(scale))
	}
	x.ins("VPMOVZXBD %d(R13), %s", column*x.lanes, x.v(scale))
	x.shiftLeft(scale, scale, 23)
	if t.role == widening {
		x.ins("VMOVUPS %s, %s", x.v(scale), scales)
	}
	if t.role == widening && t.sumsTerms() {
		x.ins("VMOVUPS %s, %s", x.v(t.term(column)), terms)
	}
}
