package main

import (
	"fmt"
	"strconv"
)

const (
	cacheLine = 64
	// turnChunks is how many chunks a turn of a panel has. A chunk is one word of each output.
	turnChunks = 8
)

// A target is the shape of one instruction set's tiles.
type target struct {
	name    string
	lanes   int // float32 values in a register
	streams int // runs of memory that the weights are dealt among
	kernels []kernel

	// Memory is the limit up to memoryRows rows: nine for each eight lanes, and four on NEON.
	memoryRows int
	// stridedWidths lists the widths of the strided tiles of so many rows, widest first.
	stridedWidths func(rows int) []int
}

func (t target) shape() target { return t }

// weights is the type of a panel.
type weights struct {
	name  string
	dtype string // as package view names it
	size  int    // bytes that one step reads for each column
	step  int    // values of k in a step
}

var (
	weightsF32  = weights{"F32", "Float32", 4, 1}
	weightsBF16 = weights{"BF16", "BFloat16", 2, 1}
	weightsF16  = weights{"F16", "Float16", 2, 1}
	weightsDot  = weights{"Dot", "BFloat16", 4, 2}  // multiplies pairs of bfloat16
	weightsMMLA = weights{"MMLA", "BFloat16", 8, 4} // multiplies 2×4 blocks of bfloat16

	// weightsWidened is any 16-bit weights, for a tile that reads a widening tile's float32 copy.
	weightsWidened = weights{"Widened", "Float32", 2, 1}
	// weightsDecoded is the same for compact weights that are multiplied as bfloat16.
	weightsDecoded = weights{"Decoded", "BFloat16", 4, 2}
	// weightsPaired is a decoding tile's copy of compact weights: plain bfloat16, which its readers still widen.
	weightsPaired = weights{"Paired", "BFloat16", 2, 1}

	plainTypes = []weights{weightsF32, weightsBF16, weightsF16}
)

// A kernel is the tiles for one kind of panel. kernel.Gemm describes the fields.
type kernel struct {
	weights weights
	order   string
	compact bool
	vectors int // registers across a panel
	rows    int // of the tallest tile
	rowUnit int

	// widePanels is how many panels a low tile reads at once, by its rows. One
	// panel would give it too few independent sums to hide the FMA's latency.
	widePanels map[int]int
	// streamingPanels is the same for a lone tile on a large layer. Where it is 0, the plain tile serves.
	streamingPanels map[int]int
	// Widening 16-bit weights once pays for storing them from widenTiles tiles on. 0 is never.
	widenTiles int
	// The first of several tiles may also leave compact weights as bfloat16.
	decodes bool
	// Above rows, and up to tallRows, there is a tile for each half of a panel.
	tallRows int
	// Up to quarterRows, there is one for each quarter.
	quarterRows int
}

// A role is what a tile does beside multiplying. kernel.Routines describes each.
type role string

const (
	plain     role = ""
	streaming role = "_streaming"
	sparse    role = "_sparse"
	widening  role = "_widening"
	decoding  role = "_decoding"
	half      role = "_half"
	quarter   role = "_quarter"
)

// A tile is one GEMM routine.
type tile struct {
	target
	weights      weights
	compact      bool
	rows, panels int
	vectors      int // registers across one panel
	role         role
	part         int // which half or quarter
}

func (t tile) routineName() string {
	kind, width := t.weights.name, strconv.Itoa(t.panelWidth())
	if t.compact {
		kind += "Compact"
	}
	if t.panels > 1 {
		width += fmt.Sprint("x", t.panels)
	}
	name := fmt.Sprintf("gemm%s_%dx%s_%s%s", kind, t.rows, width, t.name, t.role)
	if t.parts() > 1 {
		name += strconv.Itoa(t.part)
	}
	return name
}

func (t tile) panelWidth() int { return t.lanes * t.vectors }

// across returns the number of registers in one row of sums.
func (t tile) across() int { return t.panels * t.vectors / t.parts() }

// parts returns how many such tiles share a panel.
func (t tile) parts() int { return max(1, map[role]int{half: 2, quarter: 4}[t.role]) }

// firstColumn returns how many of the panel's registers come before the tile's.
func (t tile) firstColumn() int { return t.part * t.across() }

// stepBytes returns how much of a plain panel one step takes.
func (t tile) stepBytes() int { return t.panelWidth() * t.weights.size }

// chunkBytes returns the size of a chunk as it is stored, and plainChunkBytes once it is decoded.
func (t tile) chunkBytes() int {
	if t.compact {
		return 3 * t.panelWidth()
	}
	return t.plainChunkBytes()
}

func (t tile) plainChunkBytes() int { return 4 * t.panelWidth() }

// widenedOffset returns where a column's weights for step k of a turn lie in the copy that tiles share.
func (t tile) widenedOffset(column, k int) int {
	if t.sharesPairs() {
		k /= 2
	}
	return 4 * (k*t.panelWidth() + column*t.lanes)
}

// usesWidened reports whether t writes or reads that copy.
func (t tile) usesWidened() bool {
	return t.role == widening || t.weights == weightsWidened || t.weights == weightsDecoded || t.sharesPairs()
}

// sharesPairs reports whether the copy holds two steps in each word.
func (t tile) sharesPairs() bool { return t.role == decoding || t.weights == weightsPaired }
