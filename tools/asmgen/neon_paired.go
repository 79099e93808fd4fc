package main

import "fmt"

// neonPaired writes a tile of up to eight rows, on x that is packed in pairs of rows. Eight rows leave registers
// for only twelve outputs, so it passes over k once for each few columns: four times for three panels.
// V0 to V3 hold the pairs of rows, and V4 to V7 take turns with the weights.
type neonPaired struct {
	neonTile      // the sums of one pass
	whole    tile // all the passes
}

const firstPairedWeights, pairedWeightRegisters = 4, 4

func (n neon) pairedTile(whole tile) {
	pass := whole
	pass.panels, pass.vectors = 1, min(whole.vectors, (32-firstSum)/whole.rows)
	n.enter()
	n.field(aheadStep, "Tile_AheadStep")
	n.add(aheadStep, aheadStep, aheadStep)
	for pass.part = range whole.across() / pass.vectors {
		neonPaired{neonTile{n, pass}, whole}.writePass()
	}
	n.ins("RET")
}

func (t neonPaired) matrix() neonMatrix { return neonMatrix{t.neonTile} }

func (t neonPaired) labelFor(name string) string { return fmt.Sprint(name, t.part) }

// panelOf returns the panel that holds one of the pass's columns.
func (t neonPaired) panelOf(column int) int { return (t.firstColumn() + column) / t.whole.vectors }

func (t neonPaired) writePass() {
	n := t.n
	t.start()
	n.countDown(stepsLeft, unroll)
	n.ins("BLT %s", t.labelFor("tail"))
	n.ins("PCALIGN $16")
	n.label(t.labelFor("loop"))
	for step := range unroll {
		t.prefetch(step)
		t.multiply(step)
	}
	for pair := range t.matrix().rowPairs() {
		n.advance(firstRow+pair, t.offsetInX(unroll))
	}
	for panel := t.panelOf(0); panel <= t.panelOf(t.across()-1); panel++ {
		n.advance(firstPanel+panel, unroll*t.whole.stepBytes())
	}
	n.countDown(stepsLeft, unroll)
	n.ins("BGE %s", t.labelFor("loop"))

	n.label(t.labelFor("tail"))
	for step := range unroll - 1 {
		n.ins("CMN $%d, R%d", unroll-step, stepsLeft)
		n.ins("BEQ %s", t.labelFor("store"))
		t.multiply(step)
	}
	n.label(t.labelFor("store"))
	if t.multiplier == block {
		t.matrix().eachRowPair("Tile_Out", t.matrix().storeBlocks)
	} else {
		t.eachSum("Tile_Out", storeQ)
	}
}

// start loads the sums first, since that takes one of x's registers.
func (t neonPaired) start() {
	n := t.n
	if t.multiplier == block {
		t.matrix().eachRowPair("Tile_Start", t.matrix().loadBlocks)
	} else {
		t.eachSum("Tile_Start", loadQ)
	}
	t.pointers(firstRow, t.matrix().rowPairs(), "Tile_X", "Tile_XStride")
	t.pointers(firstPanel, t.panelOf(t.across()-1)+1, "Tile_W", "Tile_PanelStride")
	n.field(stepsLeft, "Tile_Steps")
	if t.prefetches() {
		n.field(aheadCursor, "Tile_Ahead")
		for range t.part {
			n.add(aheadCursor, aheadCursor, anyStride)
		}
	}
}

// prefetches reports whether the pass has a panel to prefetch for. The first passes take one each.
func (t neonPaired) prefetches() bool { return t.part < t.whole.panels }

// prefetch takes one double step for every two lines that it reads. Several tiles share the next weights, so no line
// is missed, and the loop stays within what a core can issue.
func (t neonPaired) prefetch(step int) {
	if t.prefetches() && step*t.whole.stepBytes()%(2*cacheLine) == 0 {
		t.n.prefetch(2, aheadCursor, 0)
		t.n.add(aheadCursor, aheadCursor, aheadStep)
	}
}

// offsetInX returns where a step's values lie in a pair of rows.
func (t neonPaired) offsetInX(step int) int {
	if t.multiplier == block {
		return 16 * step
	}
	return 8 * step
}

// multiply adds one step. A register of x has 64 bits of each of its rows: one step of BFMMLA, or two of the FMA.
func (t neonPaired) multiply(step int) {
	if t.multiplier == block || step%2 == 0 {
		for pair := range t.matrix().rowPairs() {
			t.n.access(loadQ, pair, firstRow+pair, t.offsetInX(step))
		}
	}
	loads := t.columnBytes() / 4 // for each column of sums
	for load := range loads * t.across() {
		column := load / loads
		weights := firstPairedWeights + load%pairedWeightRegisters
		inPanel := (loads*t.firstColumn() + load) % (loads * t.whole.vectors)
		t.n.access(loadQ, weights, firstPanel+t.panelOf(column), step*t.whole.stepBytes()+16*inPanel)
		if t.multiplier == block {
			for pair := range t.matrix().rowPairs() {
				t.n.three(bfmmla, t.matrix().block(pair, load), pair, weights)
			}
			continue
		}
		for row := range t.rows {
			t.n.multiplyByLane(t.sum(row, column), weights, row/2, 2*(row%2)+step%2)
		}
	}
}
