package main

// neonCompact writes a tile on compact weights, in the way that x86Compact describes.
type neonCompact struct{ neonTile }

// The vector registers that four rows leave free.
const (
	vTable, vNibbles             = 4, 5
	vCodes, vHigh, vLow, vHalves = 24, 25, 26, 27 // two of vHalves
)

// The general registers that four rows and one panel leave free.
const directory, decoded, escape, escapesEnd, borrowed = 5, 6, 8, 9, 10

const compactTurnSteps = 2 * turnChunks

func (t neonCompact) write() {
	n := t.n
	t.start()
	n.findConstants()
	n.constant(vNibbles, 0x0f0f0f0f)
	n.field(directory, "Tile_Table")
	n.access(loadQ, vTable, directory, 0)
	n.field(directory, "Tile_Directory")

	n.label("turn")
	n.ins("CMP $0, R%d", stepsLeft)
	n.ins("BLE store")
	n.ins("MOVWU (R%d), R%d", directory, escape)
	n.ins("MOVWU.W 4(R%d), R%d", directory, escapesEnd)
	n.ins("CMP R%d, R%d", escape, escapesEnd)
	n.ins("BNE escaped")
	n.ins("CMP $%d, R%d", compactTurnSteps, stepsLeft)
	n.ins("BLT escaped")
	n.label("loop")
	for line := 0; line < turnChunks*t.chunkBytes(); line += cacheLine {
		n.prefetch(2, aheadCursor, 0)
		n.add(aheadCursor, aheadCursor, aheadStep)
	}
	for k := range compactTurnSteps {
		if k%unroll == 0 {
			t.loadX(loadQ)
		}
		t.decode(k)
		t.multiplyHalves(k)
	}
	t.advanceWidened(compactTurnSteps)
	n.advance(firstPanel, turnChunks*t.chunkBytes())
	n.countDown(stepsLeft, compactTurnSteps)
	n.ins("B turn")

	n.label("escaped")
	t.slowTurn()
	n.ins("B turn")
	n.label("store")
	t.eachSum("Tile_Out", storeQ)
	n.ins("RET")
}

// decode leaves the 16-bit weights for step k of a turn in vHalves.
func (t neonCompact) decode(k int) {
	n, chunk := t.n, k/2*t.chunkBytes()
	if k%2 == 0 {
		n.access(loadQ, vCodes, firstPanel, chunk+2*t.panelWidth())
		n.three(and, vHigh, vCodes, vNibbles)
	} else {
		n.two(highNibbles, vHigh, vCodes)
	}
	n.three(tbl, vHigh, vTable, vHigh)
	n.access(loadQ, vLow, firstPanel, chunk+k%2*t.panelWidth())
	n.three(zip1Bytes, vHalves, vLow, vHigh)
	n.three(zip2Bytes, vHalves+1, vLow, vHigh)
}

func (t neonCompact) multiplyHalves(k int) {
	for i := range 2 {
		t.n.two(shll, weightsLow, vHalves+i)
		t.n.two(shll2, weightsHigh, vHalves+i)
		t.multiplyColumns(2*i, k, k%unroll)
	}
}

func (t neonCompact) advanceWidened(steps int) {
	if t.usesWidened() {
		t.n.advance(widened, t.widenedOffset(0, steps))
	}
}

func (t neonCompact) slowTurn() {
	n := t.n
	n.field(decoded, "Tile_Decoded")
	for k := range compactTurnSteps {
		t.decode(k)
		n.access(storeQ, vHalves, decoded, k*t.stepBytes())
		n.access(storeQ, vHalves+1, decoded, k*t.stepBytes()+16)
	}
	n.advance(firstPanel, turnChunks*t.chunkBytes())

	n.label("patch")
	n.ins("CMP R%d, R%d", escapesEnd, escape)
	n.ins("BHS patched")
	n.field(borrowed, "Tile_Escapes")
	n.ins("MOVWU (R%d)(R%d<<2), R%[1]d", borrowed, escape)
	n.ins("LSR $7, R%d, R%d", borrowed, anyStride)
	n.ins("AND $%d, R%d", turnChunks*t.plainChunkBytes()-2, anyStride) // keeps any escape within the turn
	n.add(anyStride, anyStride, decoded)
	n.ins("MOVB R%d, 1(R%d)", borrowed, anyStride)
	n.advance(escape, 1)
	n.ins("B patch")

	n.label("patched")
	n.ins("MOVD $%d, R%d", compactTurnSteps, borrowed)
	n.label("step")
	n.countDown(stepsLeft, 1)
	n.ins("BLT store")
	t.loadX(loadS)
	n.access(loadQ, vHalves, decoded, 0)
	n.access(loadQ, vHalves+1, decoded, 16)
	t.multiplyHalves(0)
	t.advanceWidened(1)
	n.advance(decoded, t.stepBytes())
	n.countDown(borrowed, 1)
	n.ins("BNE step")
}

// compress writes the encoder, which kernel.Coding describes. A panel has one stream, so its chunks are adjacent.
func (n neon) compress(t tile) {
	const plain, compact, flags, chunksLeft, address = 1, 2, 3, 4, 5
	const first, second, low, high, codes = 0, 1, 2, 3, 4 // two of codes
	const magnitudes, lastPlace, signCode, ones, floor, codeOf, table = 8, 9, 10, 11, 12, 13, 14
	n.enter()
	n.findConstants()
	for i, bits := range []uint32{0x7f7f7f7f, 0x0f0f0f0f, 0x08080808, 0x01010101} {
		n.constant(magnitudes+i, bits)
	}
	for i, name := range []string{"Floor", "CodeOf", "Table"} {
		n.ins("ADD $Coding_%s, R0, R%d", name, address)
		n.access(loadQ, floor+i, address, 0)
	}
	for i, name := range []string{"Plain", "Compact", "Escaped", "Turns"} {
		n.field(plain+i, "Coding_"+name)
	}
	n.ins("LSL $3, R%d", chunksLeft)
	n.label("chunk")
	for unit := range 2 {
		n.access(loadQ, first, plain, 32*unit)
		n.access(loadQ, second, plain, 32*unit+16)
		n.three(uzp1Bytes, low, first, second)
		n.access(storeQ, low, compact, 16*unit)
		n.three(uzp2Bytes, high, first, second)

		code := codes + unit
		n.three(and, code, high, magnitudes)
		n.three(uqsub, code, code, floor)
		n.three(umin, code, code, lastPlace)
		n.three(tbl, code, codeOf, code)
		n.two(highNibbles, first, high)
		n.three(and, first, first, signCode)
		n.three(orr, code, code, first)

		n.three(tbl, first, table, code)
		n.three(eor, first, first, high)
		n.three(umin, first, first, ones)
		n.access(storeQ, first, flags, 16*unit)
	}
	n.two(insertNibble, codes, codes+1)
	n.access(storeQ, codes, compact, 2*t.panelWidth())
	n.advance(plain, t.plainChunkBytes())
	n.advance(compact, t.chunkBytes())
	n.advance(flags, 2*t.panelWidth())
	n.countDown(chunksLeft, 1)
	n.ins("BGT chunk")
	n.ins("RET")
}
