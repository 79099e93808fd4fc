package main

import "github.com/packmul/packmul/internal/engine/tuning"

// amx writes tiles that multiply with Intel's matrix registers, on the same panels as VDPBF16PS.
//
// TDPBF16PS takes a batch of 16 steps, whose weights must lie a fixed distance apart. A panel's are dealt
// among the streams, or compact, so a tile first stages them: in Tile.Widened if others follow it, or else
// in Tile.Decoded. A matrix register cannot be loaded from stores that are still on their way, so staging
// keeps one batch ahead. The instruction sums a batch on its own, so batches count from k = 0 in every tile.
type amx struct {
	x86
	bodies map[string]bool
}

const (
	amxRows  = 16
	amxBatch = 16 // steps

	// The sums take the first four matrix registers. The weights take turns in the last two.
	amxInput, amxWeights = 4, 6
)

func newAMX(f *file) amx {
	x := avx512(f)
	// Short stretches would spend their time on configuring the registers, so there are no memoryRows.
	x.target = target{name: "amx", lanes: x.lanes, streams: x.streams}
	for _, k := range avx512(f).kernels {
		if k.multiplier != dot {
			continue
		}
		k.rows, k.widenTiles = amxRows, tuning.DecodeTiles
		k.tallRows, k.widePanels, k.isLinear = 0, nil, false
		if k.streamingPanels != nil {
			k.streamingPanels = onePanelUpTo(amxRows)
		}
		x.kernels = append(x.kernels, k)
	}
	return amx{x, map[string]bool{}}
}

// tile writes an entry. Only the registers' configuration knows the height, so all heights share a body.
func (a amx) tile(t tile) {
	a.tileArguments()
	a.ins("MOVQ $0x%x, R9", t.rows*0x01_01_01_01_01)
	t.rows = 0
	body := t.routineName()
	a.ins("JMP %s<>(SB)", body)
	if !a.bodies[body] {
		a.bodies[body] = true
		a.local(body)
		amxTile{x86Tile{a.x86, t}}.write()
	}
}

// amxTile has x86Tile's registers, but AX is the batch that is being staged, and R9 has the height in each of five bytes.
type amxTile struct{ x86Tile }

func (t amxTile) write() {
	x := t.x
	x.ins("MOVL $%d, R12", amxBatch)
	t.configure("R12")
	t.eachSum("Start", tileLoad)
	t.prepare()
	if !t.usesWidened() {
		x.ins("MOVQ Tile_Decoded(DI), AX")
	}
	if t.isCompact() {
		x86Compact(t).prepareDecoding()
	}
	t.stageBatch(0)
	x.ins("JMP next")

	x.ins("PCALIGN $32")
	x.label("batch")
	t.moveStage()
	t.stageBatch(1)
	t.multiplyBatch()
	x.ins("SUBQ $%d, CX", amxBatch)
	x.label("next")
	x.ins("CMPQ CX, $%d", amxBatch)
	x.ins("JGE batch")

	// A last, shorter batch needs registers of its own size, and configuring them clears the sums.
	t.eachSum("Out", tileStore)
	x.ins("TESTQ CX, CX")
	x.ins("JLE done")
	t.configure("CX")
	t.eachSum("Out", tileLoad)
	t.multiplyStreamStride()
	x.ins("JMP batch")

	x.label("done")
	x.releaseTiles()
	x.leave()
}

// configure sizes the matrix registers for a batch of so many steps. It borrows R11.
func (t amxTile) configure(steps string) {
	const palette, widths, heights = 0, 16, 48 // a byte, then two bytes for each register, then one
	x := t.x
	x.ins("MOVQ $1, Tile_matrices+%d(DI)", palette)
	x.ins("MOVQ $0x0040004000400040, R11")
	x.ins("MOVQ R11, Tile_matrices+%d(DI)", widths)
	x.ins("MOVQ $0x0040004000000000, R11")
	x.ins("LEAQ (R11)(%s*4), R11", steps)
	x.ins("MOVQ R11, Tile_matrices+%d(DI)", widths+2*amxInput)
	x.ins("IMUL3Q $0x0101, %s, R11", steps)
	x.ins("SHLQ $%d, R11", 8*amxWeights)
	x.ins("ORQ R9, R11")
	x.ins("MOVQ R11, Tile_matrices+%d(DI)", heights)
	x.ins("LEAQ Tile_matrices(DI), R11")
	x.configureTiles("R11")
}

// eachSum moves the sums from or to the rows that the named field points to. It borrows R11 and R12.
func (t amxTile) eachSum(field string, move tileMove) {
	t.x.ins("MOVQ Tile_%s(DI), R11", field)
	t.x.ins("MOVQ Tile_%sStride(DI), R12", field)
	for column := range t.vectors {
		t.x.moveTile(move, column, column*t.x.vectorBytes(), "R11", "R12")
	}
}

func (t amxTile) batchBytes() int { return amxBatch * t.plainChunkBytes() }

// moveStage keeps AX's batch for multiplying, and points AX at room for the next. Tile.Decoded holds two.
func (t amxTile) moveStage() {
	x := t.x
	x.ins("MOVQ AX, Tile_staged(DI)")
	if t.usesWidened() {
		x.ins("ADDQ $%d, AX", t.batchBytes())
		return
	}
	x.ins("NEGQ AX")
	x.ins("ADDQ Tile_Decoded(DI), AX")
	x.ins("ADDQ Tile_Decoded(DI), AX")
	x.ins("ADDQ $%d, AX", t.batchBytes())
}

// stageBatch stages the turns that there are of the batch so many ahead.
func (t amxTile) stageBatch(ahead int) {
	done := t.x.newLabel()
	for turn := range amxBatch / turnChunks {
		t.x.ins("CMPQ CX, $%d", ahead*amxBatch+turn*turnChunks)
		t.x.ins("JLE %s", done)
		t.stage(turn)
	}
	t.x.label(done)
}

// stage copies or decodes one of a batch's two turns, unless an earlier tile has.
func (t amxTile) stage(turn int) {
	x, compact, first := t.x, x86Compact(t), turn*turnChunks*t.plainChunkBytes()
	for chunk := range turnChunks {
		t.prefetch(chunk)
		at := func(offset int) string { return inStream(chunk, offset, "BX") }
		to := first + chunk*t.plainChunkBytes()
		switch {
		case t.isCompact():
			compact.decodeChunk(0, at, "AX", to)
		case t.source != decodedCopy:
			for column := range t.vectors {
				x.ins("VMOVUPS %s, %s", at(column*x.vectorBytes()), x.v(column))
				x.ins("VMOVUPS %s, %d(AX)", x.v(column), to+column*x.vectorBytes())
			}
		}
	}
	if t.isCompact() {
		compact.patchTurn("R15", "AX", first)
		t.multiplyStreamStride()
		x.ins("ADDQ $4, R15")
	}
	x.ins("ADDQ $%d, BX", t.turnBytes())
	t.advancePrefetch()
}

func (t amxTile) multiplyBatch() {
	x, load := t.x, tileLoad
	if t.source == decodedCopy {
		load = tileLoadOnce // which leaves the L1 cache to x
	}
	x.moveTile(tileLoad, amxInput, 0, "SI", "R8")
	x.ins("MOVL $%d, R11", t.plainChunkBytes())
	x.ins("MOVQ Tile_staged(DI), R12")
	for column := range t.vectors {
		x.moveTile(load, amxWeights+column%2, column*x.vectorBytes(), "R12", "R11")
		x.dotTiles(column, amxInput, amxWeights+column%2)
	}
	t.multiplyStreamStride()
	x.ins("ADDQ $%d, SI", 4*amxBatch)
}
