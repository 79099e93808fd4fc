package main

import "github.com/packmul/packmul/internal/engine/tuning"

// neonTile writes one GEMM routine. V0 to V5 hold four steps of k for each row
// of x, V6 and V7 weights, and V8 to V31 the sums: the tallest tile fills all 32.
type neonTile struct {
	n neon
	tile
}

// A tile's general registers.
const (
	firstRow    = 1 // one for each row of x
	firstPanel  = 7 // one for each panel
	stepsLeft   = 11
	aheadCursor = 12
	aheadStep   = 13
	sumsRow     = 14
	anyStride   = 15
	widened     = sumsRow // between loading and storing the sums
)

// unroll is the steps of k in one turn of the loop.
const unroll = 4

const weightsLow, weightsHigh, firstSum = 6, 7, 8

func (n neon) tile(t tile) {
	switch {
	case t.isPaired:
		n.pairedTile(t)
	case t.isCompact():
		neonCompact{neonTile{n, t}}.write()
	case t.multiplier == block:
		neonMatrix{neonTile{n, t}}.write()
	default:
		neonTile{n, t}.write()
	}
}

func (t neonTile) sum(row, column int) int { return firstSum + row*t.across() + column }

// arguments loads the pointers, of which x has so many, and the counts.
func (t neonTile) arguments(rows int) {
	n := t.n
	n.enter()
	t.pointers(firstRow, rows, "Tile_X", "Tile_XStride")
	t.pointers(firstPanel, t.panels, "Tile_W", "Tile_PanelStride")
	n.field(stepsLeft, "Tile_Steps")
	n.field(aheadCursor, "Tile_Ahead")
	n.field(aheadStep, "Tile_AheadStep")
}

func (t neonTile) start() {
	t.arguments(t.rows)
	t.eachSum("Tile_Start", loadQ)
	if t.usesWidened() {
		t.n.field(widened, "Tile_Widened")
	}
}

// loadX loads four steps of each row, or with loadS one, and moves on.
func (t neonTile) loadX(load neonAccess) {
	for row := range t.rows {
		if load == loadQ {
			t.n.loadAndAdvance(row, firstRow+row)
			continue
		}
		t.n.access(load, row, firstRow+row, 0)
		t.n.advance(firstRow+row, load.unit)
	}
}

func (t neonTile) write() {
	n := t.n
	t.start()
	n.countDown(stepsLeft, unroll)
	n.ins("BLT tail")
	n.ins("PCALIGN $16")
	n.label("loop")
	t.loadX(loadQ)
	for k := range unroll {
		t.prefetch(k)
		t.step(k, k)
	}
	for panel := range t.panels {
		n.advance(firstPanel+panel, unroll*t.stepBytes())
	}
	if t.usesWidened() {
		n.advance(widened, t.widenedOffset(0, unroll))
	}
	n.countDown(stepsLeft, unroll)
	n.ins("BGE loop")

	n.label("tail")
	for k := range unroll - 1 {
		n.ins("CMN $%d, R%d", unroll-k, stepsLeft)
		n.ins("BEQ store")
		for row := range t.rows {
			n.access(loadS, row, firstRow+row, 4*k)
		}
		t.step(k, 0)
	}
	n.label("store")
	t.eachSum("Tile_Out", storeQ)
	n.ins("RET")
}

// pointers fills count registers with addresses that are one stride apart.
func (t neonTile) pointers(first, count int, start, stride string) {
	t.n.field(first, start)
	t.n.field(anyStride, stride)
	for r := first + 1; r < first+count; r++ {
		t.n.add(r, r-1, anyStride)
	}
}

// eachSum moves every sum from or to the rows that the named field points to.
func (t neonTile) eachSum(field string, move neonAccess) {
	t.n.field(sumsRow, field)
	t.n.field(anyStride, field+"Stride")
	t.moveSums(move)
}

// moveSums does so for the rows at sumsRow, which are anyStride apart.
func (t neonTile) moveSums(move neonAccess) {
	for row := range t.rows {
		if row > 0 {
			t.n.add(sumsRow, sumsRow, anyStride)
		}
		for column := range t.across() {
			t.n.access(move, t.sum(row, column), sumsRow, 16*(t.firstColumn()+column))
		}
	}
}

// prefetch issues step k's share of the turn's prefetches: as many lines as it reads.
// One row leaves that to the hardware.
func (t neonTile) prefetch(k int) {
	if t.rows == 1 && t.panels > 1 {
		return
	}
	lines := unroll * t.stepBytes() / cacheLine
	for line := k * lines / unroll; line < (k+1)*lines/unroll; line++ {
		if t.panels == 1 {
			t.n.prefetch(2, aheadCursor, 0)
			t.n.add(aheadCursor, aheadCursor, aheadStep)
			continue
		}
		for panel := range t.panels {
			t.n.prefetch(1, firstPanel+panel, tuning.NEONWideAhead+cacheLine*line)
		}
	}
}

// step adds the products of one k, whose values of x are in the given lane.
func (t neonTile) step(k, lane int) {
	for column := 0; column < t.across(); column += 2 {
		panel := firstPanel + column/t.vectors
		offset := k*t.stepBytes() + column%t.vectors*t.lanes*t.weights.size
		switch {
		case t.source == widenedCopy:
			t.accessWidened(loadQ, column, k)
		case t.weights.size == 2:
			t.n.access(loadQ, weightsHigh, panel, offset)
			t.n.widenHalves(t.weights, weightsLow, weightsHigh)
		default:
			t.n.access(loadQ, weightsLow, panel, offset)
			t.n.access(loadQ, weightsHigh, panel, offset+16)
		}
		t.multiplyColumns(column, k, lane)
	}
}

// multiplyColumns adds the products of the two columns in weightsLow and weightsHigh.
func (t neonTile) multiplyColumns(column, k, lane int) {
	if t.role == widening {
		t.accessWidened(storeQ, column, k)
	}
	for i, w := range []int{weightsLow, weightsHigh} {
		for row := range t.rows {
			t.n.multiplyByLane(t.sum(row, column+i), w, row, lane)
		}
	}
}

// accessWidened moves the weights of two columns from or to the widened copy.
func (t neonTile) accessWidened(move neonAccess, column, k int) {
	t.n.access(move, weightsLow, widened, t.widenedOffset(column, k))
	t.n.access(move, weightsHigh, widened, t.widenedOffset(column+1, k))
}
