package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// x86Tile writes one GEMM routine. Its general registers:
//
//	SI, R9           rows 0 and 3 of x    R8          x's row stride
//	BX, DX, AX, R14  the panels           R10 to R13  1, 3, 5 and 7 stream strides
//	CX               steps of k left
//
// With one panel, DX is the prefetch cursor, R14 its step, and AX where widened
// weights go. With two, AX and R14 may be the cursors. A tile on half a panel has rows 6 and 9
// in AX and R14, and the cursor's step in memory. The sums take the lowest vector registers, then come the operands.
type x86Tile struct {
	x x86
	tile
}

var (
	panelRegisters = [...]string{"BX", "DX", "AX", "R14"}
	pairCursors    = [...]string{"AX", "R14"}
	rowRegisters   = [...]string{"SI", "R9", "AX", "R14"} // each serves three rows
)

func (x x86) tileArguments() {
	x.arguments("Tile", "X", "SI", "XStride", "R8", "W", "BX", "StreamStride", "R10", "Steps", "CX")
}

func (x x86) tile(t tile) {
	if t.isCompact() {
		x86Compact{x86Tile{x, t}}.write()
		return
	}
	// One row needs little arithmetic, and Ice Lake reads memory 4 to 9% faster with 256-bit registers.
	if t.role == streaming && t.rows == 1 && x.is512() && t.multiplier == fma {
		narrow := avx2(x.file)
		x, t.lanes, t.vectors = narrow, narrow.lanes, t.panelWidth()/narrow.lanes
	}
	x86Tile{x, t}.write()
}

func (t x86Tile) sum(row, column int) int { return row*t.across() + column }

// operand returns the nth register that holds no sum.
func (t x86Tile) operand(n int) int { return t.rows*t.across() + n }

// highHalves is the register with the mask that widens the second bfloat16 of a pair.
func (t x86Tile) highHalves() int { return t.x.registers - 1 }

// A turn of the loop reads one word of each output from each stream.
func (t x86Tile) turnSteps() int { return t.streams * t.stepsPerWord() }

func (t x86Tile) stepsPerWord() int { return 4 / t.columnBytes() }

// turnStride is how far a turn moves the panels. In eight streams that is turnBytes, and in one it is eight times that.
const turnStride = "Tile_TurnStride(DI)"

// turnBytes returns how much of a turn each of eight streams has.
func (t x86Tile) turnBytes() int { return t.chunkBytes() }

func (t x86Tile) write() {
	x, steps := t.x, t.turnSteps()
	x.tileArguments()
	t.eachSum("Start", "VMOVUPS %[2]d(AX), %[1]s")
	t.prepare()

	x.ins("SUBQ $%d, CX", steps)
	x.ins("JLT tail")
	x.ins("PCALIGN $32")
	x.label("loop")
	for k := range steps {
		if k%t.stepsPerWord() == 0 {
			t.prefetch(k / t.stepsPerWord())
		}
		t.step(k)
	}
	t.advance(steps, turnStride)
	t.advancePrefetch()
	x.ins("SUBQ $%d, CX", steps)
	x.ins("JGE loop")

	// The last words come one from each stream in turn.
	x.label("tail")
	x.ins("ADDQ $%d, CX", steps)
	x.label("word")
	for k := range t.stepsPerWord() {
		x.ins("DECQ CX")
		x.ins("JLT store")
		t.step(k)
	}
	t.advance(t.stepsPerWord(), "R10")
	x.ins("JMP word")

	x.label("store")
	t.eachSum("Out", "VMOVUPS %[1]s, %[2]d(AX)")
	x.leave()
}

// prepare fills the registers that derive from the arguments.
func (t x86Tile) prepare() {
	x := t.x
	t.multiplyStreamStride()
	for panel := 1; panel < t.panels; panel++ {
		x.ins("MOVQ Tile_PanelStride(DI), %s", panelRegisters[panel])
		x.ins("ADDQ %s, %s", panelRegisters[panel-1], panelRegisters[panel])
	}
	if t.panels == 1 {
		x.ins("MOVQ Tile_Ahead(DI), DX")
		x.ins("IMUL3Q $%d, Tile_AheadStep(DI), R14", t.turnBytes())
		x.ins("ADDQ $%d, R14", cacheLine-1)
		x.ins("SHRQ $6, R14")
	}
	if t.role == half {
		x.ins("MOVQ R14, Tile_turnStep(DI)")
	}
	if t.hasPairCursors() {
		x.ins("MOVQ Tile_Ahead(DI), AX")
		x.ins("MOVQ Tile_PanelStride(DI), R14")
		x.ins("ADDQ AX, R14")
	}
	for i, base := range t.rowBases()[1:] {
		x.ins("LEAQ (R8)(R8*2), %s", base)
		x.ins("ADDQ %s, %s", rowRegisters[i], base)
	}
	if t.usesWidened() {
		x.ins("MOVQ Tile_Widened(DI), AX")
	}
	if t.readsPairs() && !t.isCompact() {
		x.constant(t.highHalves(), 0xffff0000)
	}
}

func (t x86Tile) multiplyStreamStride() {
	t.x.ins("LEAQ (R10)(R10*2), R11")
	t.x.ins("LEAQ (R10)(R10*4), R12")
	t.x.ins("LEAQ (R10)(R11*2), R13")
}

func (t x86Tile) advancePrefetch() {
	switch {
	case t.role == half:
		t.x.ins("ADDQ Tile_turnStep(DI), DX")
	case t.panels == 1:
		t.x.ins("ADDQ R14, DX")
	case t.hasPairCursors():
		for _, cursor := range pairCursors {
			t.x.ins("ADDQ %s, %s", turnStride, cursor)
		}
	}
}

// hasPairCursors is false on compact weights, whose directories take those registers.
func (t x86Tile) hasPairCursors() bool { return t.role == streaming && t.panels == 2 && !t.isCompact() }

// rowBases lists the registers that point into x.
func (t x86Tile) rowBases() []string { return rowRegisters[:max(1, (t.rows+2)/3)] }

// advance moves x on by so many steps, and the panels by an operand's bytes.
func (t x86Tile) advance(steps int, panelBytes string) {
	x := t.x
	for _, panel := range panelRegisters[:t.panels] {
		x.ins("ADDQ %s, %s", panelBytes, panel)
	}
	t.advanceX(steps)
}

func (t x86Tile) advanceX(steps int) {
	x := t.x
	for _, base := range t.rowBases() {
		x.ins("ADDQ $%d, %s", 4*steps, base)
	}
	if t.usesWidened() {
		x.ins("ADDQ $%d, AX", t.widenedOffset(0, steps))
	}
}

// eachSum moves every sum from or to the rows that the named field points to.
func (t x86Tile) eachSum(field, move string) {
	t.x.ins("MOVQ Tile_%s(DI), AX", field)
	t.x.ins("MOVQ Tile_%sStride(DI), R14", field)
	for row := range t.rows {
		if row > 0 {
			t.x.ins("ADDQ R14, AX")
		}
		for column := range t.across() {
			t.x.ins(move, t.x.v(t.sum(row, column)), (t.firstColumn()+column)*t.x.vectorBytes())
		}
	}
}

// prefetch issues the prefetches that go with the nth word of a turn.
func (t x86Tile) prefetch(word int) {
	lines := (t.turnBytes() + cacheLine - 1) / cacheLine
	fetch := "PREFETCHT0"
	if t.isCompact() { // on Zen 4, a fifth faster at one row
		fetch = "PREFETCHT1"
	}
	switch {
	case t.role == sparse:
		for line := word * lines / t.streams; line < (word+1)*lines/t.streams; line++ {
			t.x.ins("PREFETCHT1 %d(DX)", line*cacheLine)
		}
	case t.role == linear: // on Zen 5 this order gains 10%, and a hint that spares the L2 cache 2 to 10% more
		for line := range lines {
			t.x.ins("PREFETCHNTA %s", inStream(word, line*cacheLine, "DX"))
		}
	case t.prefetchesHalfTurns():
		const chunkLines, halfTurnLines = 3, 3 * turnChunks / 2
		for i := word * halfTurnLines / turnChunks; i < (word+1)*halfTurnLines/turnChunks; i++ {
			t.x.ins("PREFETCHT0 %s", inStream(i/chunkLines, i%chunkLines*cacheLine, "DX"))
		}
	case t.panels == 1:
		if t.sharesDots() { // half of each chunk would leave gaps in one stream
			lines = 3 * t.panelWidth() / cacheLine
		} else if t.role != streaming {
			lines = (lines + 1) / 2 // enough for a share, and cheaper when the weights are in cache
		}
		// A line of each stream in turn reads 5% faster than a stream's lines together.
		for i := word * lines; i < (word+1)*lines; i++ {
			t.x.ins("%s %s", fetch, inStream(i%t.streams, i/t.streams*cacheLine, "DX"))
		}
	case t.hasPairCursors():
		for _, cursor := range pairCursors {
			t.x.ins("%s %s", fetch, inStream(word, 0, cursor))
		}
	case t.role == streaming:
		for _, panel := range panelRegisters[:t.panels] {
			t.x.ins("%s %s", fetch, inStream(word, tuning.CompactPairAhead, panel))
		}
	case t.rows > 1:
		for _, panel := range panelRegisters[:t.panels] {
			t.x.ins("PREFETCHT0 %s", inStream(word, tuning.X86WideAhead, panel))
		}
	}
}

// prefetchesHalfTurns reports whether t shares compact weights, which may lie in one stream, and prefetches only four
// chunks of each turn. On Zen 5 that gains 8 to 16 rows about 5%.
func (t x86Tile) prefetchesHalfTurns() bool {
	return (t.sharesPairs() || t.role == half) && t.name == "avx512"
}

// sharesDots reports whether t shares compact weights for VDPBF16PS, which leaves too little time for half turns.
func (t x86Tile) sharesDots() bool {
	return t.multiplier == dot && t.usesWidened() && t.name == "avx512"
}

// inStream addresses base + offset, moved on to one of the eight streams.
func inStream(stream, offset int, base string) string {
	index := [...]string{"", "(R10*1)", "(R10*2)", "(R11*1)", "(R10*4)", "(R12*1)", "(R11*2)", "(R13*1)"}[stream]
	return fmt.Sprintf("%d(%s)%s", offset, base, index)
}

// step adds the products of one k.
func (t x86Tile) step(k int) {
	if t.rows == 1 && t.weights == weightsF32 {
		// Each weight is used once, so the FMA loads it: half the instructions.
		t.broadcast(t.operand(0), 0, k)
		for column := range t.across() {
			weights := t.weightsAt(column, k, 0, t.x.vectorBytes())
			t.x.ins("VFMADD231PS %s, %s, %s", weights, t.x.v(t.operand(0)), t.x.v(t.sum(0, column)))
		}
		return
	}
	t.multiplyStep(k, t.panels > 1 || t.rows == 1, func(d, column int) { t.loadWeights(d, column, k) })
	for column := 0; t.role == widening && column < t.across(); column++ {
		t.x.ins("VMOVUPS %s, %d(AX)", t.x.v(t.operand(column)), t.widenedOffset(column, k))
	}
}

// multiplyStep keeps one side in registers, x or else the weights, while the other passes through one.
func (t x86Tile) multiplyStep(k int, keepX bool, loadWeights func(d, column int)) {
	if keepX {
		for row := range t.rows {
			t.broadcast(t.operand(row), row, k)
		}
		for column := range t.across() {
			w := t.operand(t.rows)
			loadWeights(w, column)
			for row := range t.rows {
				t.multiply(t.sum(row, column), w, t.operand(row))
			}
		}
		return
	}
	for column := range t.across() {
		loadWeights(t.operand(column), column)
	}
	for row := range t.rows {
		value := t.operand(t.across())
		t.broadcast(value, row, k)
		for column := range t.across() {
			t.multiply(t.sum(row, column), t.operand(column), value)
		}
	}
}

func (t x86Tile) broadcast(d, row, k int) {
	t.x.ins("VBROADCASTSS %s, %s", inRow(row%3, 4*k, rowRegisters[row/3]), t.x.v(d))
}

func (t x86Tile) multiply(sum, w, value int) {
	if t.multiplier == dot {
		t.x.dotBF16(sum, w, value)
	} else {
		t.x.op(opMulAdd, sum, w, value)
	}
}

// weightsAt addresses a column's weights, which take size bytes, at an offset in step k's stream.
func (t x86Tile) weightsAt(column, k, offset, size int) string {
	return inStream(k/t.stepsPerWord(), offset+column%t.vectors*size, panelRegisters[column/t.vectors])
}

// readsPairs reports whether each word that t loads has two steps, which it must widen.
func (t x86Tile) readsPairs() bool {
	return t.weights == weightsBF16 && t.multiplier == fma && t.source != widenedCopy
}

func (t x86Tile) loadWeights(d, column, k int) {
	x := t.x
	switch {
	case t.source >= widenedCopy && !t.readsPairs():
		x.ins("VMOVUPS %d(AX), %s", t.widenedOffset(column, k), x.v(d))
	case t.weights == weightsF16:
		x.ins("VCVTPH2PS %s, %s", t.weightsAt(column, k, k%2*t.stepBytes(), x.vectorBytes()/2), x.v(d))
	case t.readsPairs():
		// Each 32-bit lane holds an even k in its low half and the next k in its high half.
		pairs := t.weightsAt(column, k, 0, x.vectorBytes())
		if t.source == decodedCopy {
			pairs = fmt.Sprintf("%d(AX)", t.widenedOffset(column, k))
		}
		if t.spareForMask() && k%2 == 1 {
			x.ins("%s %s, %s, %s", x.and(), pairs, x.v(t.highHalves()), x.v(d))
			return
		}
		x.ins("VMOVUPS %s, %s", pairs, x.v(d))
		if k%2 == 1 {
			x.ins("VPSRLD $16, %s, %[1]s", x.v(d))
		}
		x.shiftLeft(d, d, 16)
	default:
		x.ins("VMOVUPS %s, %s", t.weightsAt(column, k, 0, x.vectorBytes()), x.v(d))
	}
}

// spareForMask reports whether the sums and operands leave a register for highHalves.
func (t x86Tile) spareForMask() bool {
	return t.panels == 1 || t.operand(t.rows) < t.highHalves()
}
