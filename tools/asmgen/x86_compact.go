package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// x86Compact writes a tile on compact weights, whose layout docs/kernels.md gives.
// A turn without escapes is decoded in registers. One with escapes, or the last and
// partial one, is decoded into Tile.Decoded, patched, and multiplied from there.
//
// Beside x86Tile's registers, R15 and R14 point into the panels' directories.
type x86Compact struct{ x86Tile }

var directoryRegisters = [...]string{"R15", "R14"}

// The vector registers after the sums. Those from compactEven on are there only if the sums leave room.
const (
	compactLow = iota
	compactHigh
	compactValue
	compactBytes // the high bytes, and then an even k's weights
	compactEven
	compactTable // one for each panel
)

func (t x86Compact) has(operand int) bool { return t.operand(operand) < t.x.registers }

func (t x86Compact) reg(operand int) string { return t.x.v(t.operand(operand)) }

// The masks are operands in memory on AVX2, which has no registers to spare.
const nibbleMask, halfMask = 0, 1

func (t x86Compact) mask(which int) string {
	if t.x.is512() {
		return t.x.v(t.x.registers - 1 - which)
	}
	return fmt.Sprintf("compactMasks<>+%d(SB)", 32*which)
}

func (t x86Compact) write() {
	x, steps := t.x, t.turnSteps()
	x.tileArguments()
	t.eachSum("Start", "VMOVUPS %[2]d(AX), %[1]s")
	t.prepare()
	t.prepareDecoding()
	if !t.has(compactEven) && !t.usesWidened() {
		x.ins("MOVQ Tile_Decoded(DI), AX")
	}

	x.ins("PCALIGN $32")
	x.label("loop")
	x.ins("CMPQ CX, $%d", steps)
	x.ins("JLT last")
	for _, directory := range directoryRegisters[:t.panels] {
		x.ins("PREFETCHT0 %d(%s)", tuning.DirectoryAhead, directory)
	}
	t.jumpIfEscapes("escaped")
	for chunk := range turnChunks {
		t.prefetch(chunk)
		t.prefetchOwn(chunk)
		t.eachUnit(func(panel, unit int) {
			at := func(offset int) string { return inStream(chunk, offset, panelRegisters[panel]) }
			t.decode(panel, unit, at)
			t.multiplyUnit(panel, unit, chunk)
		})
	}
	t.advanceX(steps)
	x.ins("SUBQ $%d, CX", steps)
	x.label("next")
	for panel := range t.panels {
		x.ins("ADDQ %s, %s", turnStride, panelRegisters[panel])
		x.ins("ADDQ $4, %s", directoryRegisters[panel])
	}
	t.advancePrefetch()
	x.ins("JMP loop")

	x.label("last")
	x.ins("TESTQ CX, CX")
	x.ins("JLE store")
	x.label("escaped")
	t.slowTurn()
	x.ins("JMP next")

	x.label("store")
	t.eachSum("Out", "VMOVUPS %[1]s, %[2]d(AX)")
	x.leave()
}

// prefetchOwn brings the next turn from the L2 cache. On Zen 5 that gains a half tile 15%, and a call
// whose first tile decodes for the others 8%.
func (t x86Compact) prefetchOwn(chunk int) {
	var offsets []int
	switch {
	case t.role == half:
		offsets = []int{t.part * cacheLine, 2 * cacheLine}
	case t.role == decoding && t.x.is512(), t.role == widening && t.multiplier == dot:
		offsets = []int{0, cacheLine, 2 * cacheLine}
	}
	for _, offset := range offsets {
		t.x.ins("PREFETCHT0 %s", inStream(chunk, t.turnBytes()+offset, panelRegisters[0]))
	}
}

func (t x86Compact) prepareDecoding() {
	x := t.x
	if x.is512() {
		x.constant(x.registers-1-nibbleMask, 0x0f0f0f0f)
		x.constant(x.registers-1-halfMask, 0xffff0000)
	}
	x.ins("MOVQ Tile_Table(DI), R15")
	for panel := range t.panels {
		if panel > 0 {
			x.ins("ADDQ Tile_SideStride(DI), R15")
		}
		if t.has(compactTable + panel) {
			x.broadcastTable("(R15)", t.operand(compactTable+panel))
		} else {
			x.ins("VMOVUPS (R15), X15")
			x.ins("VMOVUPS X15, Tile_table(DI)")
		}
	}
	x.ins("MOVQ Tile_Directory(DI), R15")
	if t.panels > 1 {
		x.ins("MOVQ Tile_SideStride(DI), R14")
		x.ins("ADDQ R15, R14")
	}
}

// jumpIfEscapes borrows R13, which is quickly made again.
func (t x86Compact) jumpIfEscapes(label string) {
	for _, directory := range directoryRegisters[:t.panels] {
		t.x.ins("MOVL (%s), R13", directory)
		t.x.ins("CMPL R13, 4(%s)", directory)
		t.x.ins("LEAQ (R10)(R11*2), R13")
		t.x.ins("JNE %s", label)
	}
}

// eachUnit visits a chunk's vectors of low bytes, each of which decodes into two columns.
func (t x86Compact) eachUnit(visit func(panel, unit int)) {
	for panel := range t.panels {
		for _, unit := range t.units() {
			visit(panel, unit)
		}
	}
}

func (t x86Compact) units() []int { return []int{0, 1}[t.part:][:t.across()/t.panels/2] }

// decode leaves a unit's plain words in compactLow and compactHigh.
func (t x86Compact) decode(panel, unit int, at func(offset int) string) {
	x, high, codes := t.x, t.reg(compactBytes), at(2*t.panelWidth())
	switch {
	case !x.is512(): // the low nibbles serve one lane, and the high ones the other
		x.ins("VBROADCASTI128 %s, %s", codes, high)
		x.ins("VPSRLVD compactMasks<>+64(SB), %s, %[1]s", high)
		x.ins("VPAND %s, %s, %[2]s", t.mask(nibbleMask), high)
	case unit == 0:
		x.ins("VPANDD %s, %s, %s", codes, t.mask(nibbleMask), high)
	default:
		x.ins("VPSRLD $4, %s, %s", codes, high)
		x.ins("VPANDD %s, %s, %[2]s", t.mask(nibbleMask), high)
	}
	table := compactTable + panel
	if !t.has(table) {
		table = compactValue
		x.broadcastTable("Tile_table(DI)", t.operand(table))
	}
	x.ins("VPSHUFB %s, %s, %[1]s", high, t.reg(table))
	x.ins("VMOVUPS %s, %s", at(unit*x.vectorBytes()), t.reg(compactHigh))
	x.ins("VPUNPCKLBW %s, %s, %s", high, t.reg(compactHigh), t.reg(compactLow))
	x.ins("VPUNPCKHBW %s, %s, %[2]s", high, t.reg(compactHigh))
}

// multiplyUnit adds the products of the words in compactLow and compactHigh, for a chunk of the turn.
func (t x86Compact) multiplyUnit(panel, unit, chunk int) {
	switch {
	case t.multiplier == dot:
		t.multiplyColumns(panel, unit, chunk, compactLow, compactHigh)
	case t.has(compactEven):
		if t.role == decoding {
			t.storePairs(unit, chunk)
		}
		t.multiplyEven(panel, unit, chunk, compactBytes, compactEven)
		t.multiplyOdd(panel, unit, chunk)
	case t.role == widening:
		t.widenThroughMemory(panel, unit, chunk)
	default:
		t.multiplyThroughMemory(panel, unit, chunk)
	}
}

// pairsAt addresses a column's plain words: in the shared copy, or else in the routine's own room.
func (t x86Compact) pairsAt(column, chunk int) string {
	if t.role != decoding {
		chunk = 0
	}
	return fmt.Sprintf("%d(AX)", chunk*t.plainChunkBytes()+column*t.x.vectorBytes())
}

func (t x86Compact) storePairs(unit, chunk int) {
	for column, words := range []int{compactLow, compactHigh} {
		t.x.ins("VMOVUPS %s, %s", t.reg(words), t.pairsAt(2*unit+column, chunk))
	}
}

// multiplyThroughMemory serves sums that leave no room for both k of a word. The words wait in memory for the odd k.
func (t x86Compact) multiplyThroughMemory(panel, unit, chunk int) {
	t.storePairs(0, chunk)
	t.multiplyEven(panel, unit, chunk, compactLow, compactHigh)
	t.x.ins("VMOVUPS %s, %s", t.mask(halfMask), t.reg(compactHigh))
	for column, words := range []int{compactLow, compactHigh} {
		t.x.ins("%s %s, %s, %s", t.x.and(), t.pairsAt(column, chunk), t.reg(compactHigh), t.reg(words))
	}
	t.multiplyColumns(panel, unit, 2*chunk+1, compactLow, compactHigh)
}

// widenThroughMemory does so for a widening tile. The odd k's weights wait where it must store them in any case.
func (t x86Compact) widenThroughMemory(panel, unit, chunk int) {
	x, odd := t.x, 2*chunk+1
	waitsAt := func(column int) int { return t.widenedOffset(column, odd) }
	x.ins("VMOVUPS %s, %s", t.mask(halfMask), t.reg(compactValue))
	for column, words := range []int{compactLow, compactHigh} {
		x.ins("%s %s, %s, %s", x.and(), t.reg(compactValue), t.reg(words), t.reg(compactBytes))
		x.ins("VMOVUPS %s, %d(AX)", t.reg(compactBytes), waitsAt(column))
	}
	t.multiplyEven(panel, unit, chunk, compactLow, compactHigh)
	for column, words := range []int{compactLow, compactHigh} {
		x.ins("VMOVUPS %d(AX), %s", waitsAt(column), t.reg(words))
	}
	t.role = plain
	t.multiplyColumns(panel, unit, odd, compactLow, compactHigh)
}

func (t x86Compact) multiplyEven(panel, unit, chunk, low, high int) {
	t.x.shiftLeft(t.operand(low), t.operand(compactLow), 16)
	t.x.shiftLeft(t.operand(high), t.operand(compactHigh), 16)
	t.multiplyColumns(panel, unit, 2*chunk, low, high)
}

func (t x86Compact) multiplyOdd(panel, unit, chunk int) {
	for _, words := range []int{compactLow, compactHigh} {
		t.x.ins("%s %s, %s, %[3]s", t.x.and(), t.mask(halfMask), t.reg(words))
	}
	t.multiplyColumns(panel, unit, 2*chunk+1, compactLow, compactHigh)
}

func (t x86Compact) multiplyColumns(panel, unit, step int, operands ...int) {
	column := panel*t.vectors + 2*unit - t.firstColumn()
	for row := range t.rows {
		t.broadcast(t.operand(compactValue), row, step)
		for i, w := range operands {
			t.multiply(t.sum(row, column+i), t.operand(w), t.operand(compactValue))
		}
	}
	for i := 0; t.role == widening && i < len(operands); i++ {
		t.x.ins("VMOVUPS %s, %d(AX)", t.reg(operands[i]), t.widenedOffset(column+i, step))
	}
}

// slowTurn borrows R11 to R13, and leaves by "store" if the steps run out.
func (t x86Compact) slowTurn() {
	x := t.x
	x.ins("MOVL (R15), R12")
	x.ins("MOVQ Tile_Escapes(DI), R13")
	x.ins("PREFETCHT0 %d(R13)(R12*4)", cacheLine)
	t.multiplyStreamStride()
	for chunk := range turnChunks {
		t.prefetch(chunk)
	}
	for panel := range t.panels {
		t.decodeTurn(panel)
		t.patchTurn(directoryRegisters[panel], "Tile_Decoded(DI)", t.decodedAt(panel))
	}
	x.ins("MOVQ Tile_Decoded(DI), R11")
	x.ins("MOVL $%d, R13", turnChunks)
	x.label("chunk")
	for step := range t.stepsPerWord() {
		x.ins("DECQ CX")
		x.ins("JLT store")
		t.eachUnit(func(panel, unit int) {
			for i, words := range []int{compactLow, compactHigh} {
				x.ins("VMOVUPS %d(R11), %s", t.decodedAt(panel)+(2*unit+i)*x.vectorBytes(), t.reg(words))
			}
			switch {
			case t.multiplier == dot:
				t.multiplyUnit(panel, unit, 0)
			case step == 0:
				if t.role == decoding {
					t.storePairs(unit, 0)
				}
				t.multiplyEven(panel, unit, 0, compactLow, compactHigh)
			default:
				t.multiplyOdd(panel, unit, 0)
			}
		})
	}
	t.advanceX(t.stepsPerWord())
	x.ins("ADDQ $%d, R11", t.plainChunkBytes())
	x.ins("DECL R13")
	x.ins("JNE chunk")
	t.multiplyStreamStride()
}

// decodedAt returns where a panel's turn lies in Tile.Decoded.
func (t x86Compact) decodedAt(panel int) int { return panel * turnChunks * t.plainChunkBytes() }

func (t x86Compact) decodeTurn(panel int) {
	x, loop := t.x, fmt.Sprint("decode", panel)
	x.ins("MOVQ Tile_Decoded(DI), R11")
	x.ins("MOVQ %s, R12", panelRegisters[panel])
	x.ins("MOVL $%d, R13", turnChunks)
	x.label(loop)
	t.decodeChunk(panel, func(offset int) string { return fmt.Sprintf("%d(R12)", offset) }, "R11", t.decodedAt(panel))
	x.ins("ADDQ R10, R12")
	x.ins("ADDQ $%d, R11", t.plainChunkBytes())
	x.ins("DECL R13")
	x.ins("JNE %s", loop)
}

// decodeChunk stores a chunk's plain words at base + offset.
func (t x86Compact) decodeChunk(panel int, at func(offset int) string, base string, offset int) {
	for _, unit := range t.units() {
		t.decode(panel, unit, at)
		for i, words := range []int{compactLow, compactHigh} {
			t.x.ins("VMOVUPS %s, %d(%s)", t.reg(words), offset+(2*unit+i)*t.x.vectorBytes(), base)
		}
	}
}

// patchTurn writes each escape's high byte into a decoded turn, which lies
// at base + offset. The mask keeps any escape within the turn.
func (t x86Compact) patchTurn(directory, base string, offset int) {
	x, loop, done := t.x, t.x.newLabel(), t.x.newLabel()
	x.ins("MOVL (%s), R12", directory)
	x.label(loop)
	x.ins("CMPL R12, 4(%s)", directory)
	x.ins("JCC %s", done)
	x.ins("MOVQ Tile_Escapes(DI), R13")
	x.ins("MOVL (R13)(R12*4), R13")
	x.ins("MOVL R13, R11")
	x.ins("SHRL $7, R11")
	x.ins("ANDL $%d, R11", turnChunks*t.plainChunkBytes()-2)
	x.ins("ADDQ %s, R11", base)
	x.ins("MOVB R13, %d(R11)", offset+1)
	x.ins("INCL R12")
	x.ins("JMP %s", loop)
	x.label(done)
}
