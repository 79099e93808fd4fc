package main

// neonMatrix writes a BFMMLA tile. The instruction multiplies four k of two rows by
// four k of two outputs, so a register of sums is a 2×2 block. V0 to V2 hold the pairs
// of rows, and V3 to V7 take turns with the weights. An odd last row has a partner whose sums are dropped.
type neonMatrix struct{ neonTile }

const firstQuads, quadRegisters = 3, 5

func (t neonMatrix) rowPairs() int { return (t.rows + 1) / 2 }

func (t neonMatrix) block(rowPair, outputPair int) int {
	return firstSum + rowPair*2*t.across() + outputPair
}

func (t neonMatrix) write() {
	n := t.n
	t.arguments(t.rowPairs())
	t.eachRowPair("Tile_Start", t.loadBlocks)
	n.countDown(stepsLeft, unroll)
	n.ins("BLT tail")
	n.ins("PCALIGN $16")
	n.label("loop")
	for step := range unroll {
		t.prefetch(step)
		t.multiply(step)
	}
	t.advance(unroll)
	n.countDown(stepsLeft, unroll)
	n.ins("BGE loop")

	n.label("tail")
	n.ins("CMN $%d, R%d", unroll, stepsLeft)
	n.ins("BEQ store")
	t.multiply(0)
	t.advance(1)
	n.countDown(stepsLeft, 1)
	n.ins("B tail")

	n.label("store")
	t.eachRowPair("Tile_Out", t.storeBlocks)
	n.ins("RET")
}

func (t neonMatrix) multiply(step int) {
	for pair := range t.rowPairs() {
		t.n.access(loadQ, pair, firstRow+pair, 16*step)
	}
	for outputs := range 2 * t.across() {
		quads, inPanel := firstQuads+outputs%quadRegisters, outputs%(2*t.vectors)
		t.n.access(loadQ, quads, firstPanel+outputs/(2*t.vectors), step*t.stepBytes()+16*inPanel)
		for pair := range t.rowPairs() {
			t.n.three(bfmmla, t.block(pair, outputs), pair, quads)
		}
	}
}

func (t neonMatrix) advance(steps int) {
	for pair := range t.rowPairs() {
		t.n.advance(firstRow+pair, 16*steps)
	}
	for panel := range t.panels {
		t.n.advance(firstPanel+panel, steps*t.stepBytes())
	}
}

// secondRow is a general register that three pairs of rows leave free.
const secondRow = firstRow + 3

// eachRowPair points sumsRow and secondRow at the rows of the named field. A last row without a partner is its own.
func (t neonMatrix) eachRowPair(field string, visit func(pair, column int)) {
	t.n.field(sumsRow, field)
	t.n.field(anyStride, field+"Stride")
	for pair := range t.rowPairs() {
		if 2*pair+1 < t.rows {
			t.n.add(secondRow, sumsRow, anyStride)
		} else {
			t.n.move(secondRow, sumsRow)
		}
		for column := range t.across() {
			visit(pair, column)
		}
		t.n.add(sumsRow, secondRow, anyStride)
	}
}

func (t neonMatrix) loadBlocks(pair, column int) {
	t.n.access(loadQ, 0, sumsRow, 16*(t.firstColumn()+column))
	t.n.access(loadQ, 1, secondRow, 16*(t.firstColumn()+column))
	t.n.three(zip1, t.block(pair, 2*column), 0, 1)
	t.n.three(zip2, t.block(pair, 2*column+1), 0, 1)
}

// storeBlocks stores the first row last, since it may be the second too.
func (t neonMatrix) storeBlocks(pair, column int) {
	t.n.three(zip2, 1, t.block(pair, 2*column), t.block(pair, 2*column+1))
	t.n.three(zip1, 0, t.block(pair, 2*column), t.block(pair, 2*column+1))
	t.n.access(storeQ, 1, secondRow, 16*(t.firstColumn()+column))
	t.n.access(storeQ, 0, sumsRow, 16*(t.firstColumn()+column))
}
