package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// neonInt16 writes a tile of Int16 on SMMLA, which multiplies eight bytes of two rows by eight of two outputs.
// Each integer is split into a high and a low byte. A block takes the high ones, then the two mixed products, then the
// low ones, and shifts its sums in between. Its vector registers are neonMatrix's.
type neonInt16 struct {
	n    neon
	rows int
}

// Its general registers, beside firstRow, firstPanel and the prefetch's.
const (
	firstRowCursor = 4
	scalesAt       = 8
	unitsLeft      = 9
	unitsInBlock   = 10
	unitsInPass    = 11
	panelCursor    = 14
	beforeAt       = 19
	beforeStride   = 20
	outAt          = 21
	outStride      = 22
)

const (
	int16Pairs = 8 // of outputs, in a panel
	// A unit has four pieces of 16 bytes for each pair: the high bytes of eight k and of the next eight, then the low.
	unitPieces, highBytes, lowBytes = 4, 0, 2
)

var (
	smmla      = neonOp{0x4e80a400, "smmla v%d.4s, v%d.16b, v%d.16b"}
	scvtf      = neonOp{0x4e21d800, "scvtf v%d.4s, v%d.4s"}
	fcvtns     = neonOp{0x4e21a800, "fcvtns v%d.4s, v%d.4s"}
	roundHigh  = neonOp{0x0f088c00, "rshrn v%d.8b, v%d.8h, #8"}
	roundHigh2 = neonOp{0x4f088c00, "rshrn2 v%d.16b, v%d.8h, #8"}
)

func (n neon) zero(d int) { n.word(0x6f00e400|d, "movi v%d.2d, #0", d) }

func (n neon) writeInt16Kernels() {
	n.table("import %q\n", "github.com/packmul/packmul/internal/engine/arithmetic")
	n.table("var smmlaGemms = []Gemm{{")
	n.table("Packing: Packing{Type: bfloat16Type, Order: SplitIntegers, Width: %d, Streams: 1},", 2*int16Pairs)
	n.table("Arithmetic: arithmetic.Int16, Rows: %d, RowUnit: 2, Step: 2, MemoryRows: %d,", tuning.TileRows,
		n.memoryRows)
	n.table("Measure: measureInt16_neon, Round: roundInt16_neon, Split: splitInt16_neon,\nTiles: []Routines{")
	for rows := 1; rows <= tuning.TileRows; rows++ {
		name := fmt.Sprintf("gemmInt16_%dx%d_neon", rows, 2*int16Pairs)
		n.routine(name, "Tile")
		neonInt16{n, rows}.write()
		n.table("%d: {One: %s},", rows, name)
	}
	n.table("},\n}}")
	n.writeInt16Rounding()
}

func (t neonInt16) rowPairs() int { return (t.rows + 1) / 2 }

func (t neonInt16) sum(rowPair, outputPair int) int {
	return firstSum + rowPair*int16Pairs + outputPair
}

func (t neonInt16) eachSum(visit func(sum int)) {
	for sum := range t.rowPairs() * int16Pairs {
		visit(firstSum + sum)
	}
}

// takeBlock moves up to a block's units from unitsLeft to unitsInBlock.
func (n neon) takeBlock() {
	n.ins("MOVD $%d, R%d", blockUnits, unitsInBlock)
	n.ins("CMP R%d, R%d", unitsInBlock, unitsLeft)
	n.ins("CSEL LT, R%d, R%d, R%[2]d", unitsLeft, unitsInBlock)
	n.ins("SUB R%d, R%d", unitsInBlock, unitsLeft)
}

func (t neonInt16) write() {
	n := t.n
	neonTile{n, tile{panels: 1}}.arguments(t.rowPairs())
	n.ins("ADD $%d, R%d, R%d", unitSteps-1, stepsLeft, unitsLeft)
	n.ins("LSR $3, R%d", unitsLeft)
	n.field(scalesAt, "Tile_Table")
	n.field(beforeAt, "Tile_Start")
	n.field(beforeStride, "Tile_StartStride")
	n.field(outStride, "Tile_OutStride")
	shift := func(sum int) { n.shiftLeft(sum, sum, 8) }

	n.label("block")
	n.takeBlock()
	t.eachSum(n.zero)
	t.pass("high", [2]int{highBytes, highBytes})
	t.eachSum(shift)
	t.pass("loop", [2]int{highBytes, lowBytes}, [2]int{lowBytes, highBytes})
	t.eachSum(shift)
	t.pass("low", [2]int{lowBytes, lowBytes})
	t.endBlock()
	n.ins("CBNZ R%d, block", unitsLeft)
	n.ins("RET")
}

// pass goes through a block, and adds some products, each of bytes of x and bytes of W.
func (t neonInt16) pass(label string, products ...[2]int) {
	const pieceBytes = 16 * int16Pairs
	n := t.n
	n.move(unitsInPass, unitsInBlock)
	n.move(panelCursor, firstPanel)
	for pair := range t.rowPairs() {
		n.move(firstRowCursor+pair, firstRow+pair)
	}
	n.ins("PCALIGN $16")
	n.label(label)
	for _, bytes := range products {
		for step := range 2 {
			for line := 0; len(products) > 1 && line < pieceBytes/cacheLine; line++ {
				n.prefetch(1, aheadCursor, 0)
				n.add(aheadCursor, aheadCursor, aheadStep)
			}
			t.multiply(16*(bytes[0]+step), pieceBytes*(bytes[1]+step))
		}
	}
	for pair := range t.rowPairs() {
		n.advance(firstRowCursor+pair, 16*unitPieces)
	}
	n.advance(panelCursor, pieceBytes*unitPieces)
	n.countDown(unitsInPass, 1)
	n.ins("BGT %s", label)
}

func (t neonInt16) multiply(inX, inPanel int) {
	for pair := range t.rowPairs() {
		t.n.access(loadQ, pair, firstRowCursor+pair, inX)
	}
	for outputs := range int16Pairs {
		weights := firstQuads + outputs%quadRegisters
		t.n.access(loadQ, weights, panelCursor, inPanel+16*outputs)
		for pair := range t.rowPairs() {
			t.n.three(smmla, t.sum(pair, outputs), pair, weights)
		}
	}
}

// endBlock adds each integer sum, times both of its scales, to the sums so far. The last pass has left the rows'
// cursors at their scales.
func (t neonInt16) endBlock() {
	const xScales, product, before, firstScale, vectors = 0, 1, 2, 3, int16Pairs / 2
	n := t.n
	for column := range vectors {
		n.access(loadQ, firstScale+column, scalesAt, 16*column)
	}
	n.field(outAt, "Tile_Out")
	for row := range t.rows {
		n.access(loadS, xScales, firstRowCursor+row/2, 4*(row%2))
		for column := range vectors {
			n.three([2]neonOp{zip1, zip2}[row%2], product, t.sum(row/2, 2*column), t.sum(row/2, 2*column+1))
			n.two(scvtf, product, product)
			n.op(opMul, product, product, firstScale+column)
			n.access(loadQ, before, beforeAt, 16*column)
			n.multiplyByLane(before, product, xScales, 0)
			n.access(storeQ, before, outAt, 16*column)
		}
		n.add(beforeAt, beforeAt, beforeStride)
		n.add(outAt, outAt, outStride)
	}
	n.field(beforeAt, "Tile_Out")
	n.move(beforeStride, outStride)
	for pair := range t.rowPairs() {
		n.ins("ADD $%d, R%d, R%d", 4*recordIntegers, firstRowCursor+pair, firstRow+pair)
	}
	n.move(firstPanel, panelCursor)
	n.advance(scalesAt, 2*16*vectors)
}
