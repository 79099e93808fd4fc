package main

import (
	"cmp"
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

	memoryRows, wideRows int // as in kernel.Gemm
	// stridedWidths lists the widths of the strided tiles of so many rows, widest first.
	stridedWidths func(rows int) []int
}

func (t target) shape() target { return t }

// weights is the type of a panel's values.
type weights struct {
	name  string
	dtype string // as package view names it
	size  int
}

var (
	weightsF32  = weights{"F32", "Float32", 4}
	weightsBF16 = weights{"BF16", "BFloat16", 2}
	weightsF16  = weights{"F16", "Float16", 2}

	plainTypes = []weights{weightsF32, weightsBF16, weightsF16}
)

// A source is where a tile gets its weights.
type source int

const (
	plainPanel source = iota
	compactPanel
	widenedCopy // float32 values, which an earlier tile has left
	decodedCopy // plain bfloat16 pairs, which an earlier tile has left
)

// A multiplier is the instruction that adds products to a tile's sums. The zero value is the FMA.
type multiplier int

const (
	fma   multiplier = iota
	dot              // pairs of bfloat16
	block            // 2×4 blocks of bfloat16
)

var multipliers = [...]struct {
	name, arithmetic string
	step             int // values of k in one instruction
}{
	fma:   {"", "Float32", 1},
	dot:   {"Dot", "BFloat16", 2},
	block: {"MMLA", "BFloat16", 4},
}

// A kernel is the tiles for one kind of panel. kernel.Gemm describes the fields.
type kernel struct {
	weights    weights
	source     source
	multiplier multiplier
	order      string
	vectors    int // registers across a panel
	rows       int // of the tallest tile
	rowUnit    int

	// widePanels is how many panels a low tile reads at once, by its rows. One
	// panel would give it too few independent sums to hide the FMA's latency.
	widePanels map[int]int
	// streamingPanels is the same for a lone tile on a large layer. Where it is 0, the plain tile serves.
	streamingPanels map[int]int
	// Widening 16-bit weights once pays for storing them from widenTiles tiles on. 0 is never.
	widenTiles int
	// The first of several tiles may also leave compact weights as bfloat16.
	decodes bool
	// With a tile for each stream, each may prefetch in only one.
	isSparse bool
	// The weights may also lie in one stream. Such a kernel's tiles are lone, or else they share.
	isLinear bool
	// Above rows, and up to tallRows, there is a tile for each half of a panel.
	tallRows int
	// Tall batches have a kernel of their own, on x in pairs of rows.
	hasPaired bool
}

// A role is what a tile does beside multiplying. kernel.Routines describes each.
type role string

const (
	plain     role = ""
	streaming role = "_streaming"
	linear    role = "_linear"
	sparse    role = "_sparse"
	widening  role = "_widening"
	decoding  role = "_decoding"
	half      role = "_half"
)

// A tile is one GEMM routine: a source of weights times a multiplier.
type tile struct {
	target
	weights      weights
	source       source
	multiplier   multiplier
	rows, panels int
	vectors      int // registers across one panel
	role         role
	part         int // which half, or which pass
	isPaired     bool
}

func (t tile) routineName() string {
	kind, width := cmp.Or(multipliers[t.multiplier].name, t.weights.name), strconv.Itoa(t.panelWidth())
	switch t.source {
	case compactPanel:
		kind += "Compact"
	case widenedCopy:
		kind = "Widened"
	case decodedCopy:
		kind += "Decoded"
	}
	if t.isPaired {
		kind += "Paired"
	}
	if t.panels > 1 {
		width += fmt.Sprint("x", t.panels)
	}
	name := fmt.Sprintf("gemm%s_%dx%s_%s%s", kind, t.rows, width, t.name, t.role)
	if t.role == half {
		name += strconv.Itoa(t.part)
	}
	return name
}

func (t tile) isCompact() bool { return t.source == compactPanel }

func (t tile) panelWidth() int { return t.lanes * t.vectors }

// across returns the number of registers in one row of sums.
func (t tile) across() int {
	if t.role == half {
		return t.vectors / 2
	}
	return t.panels * t.vectors
}

// firstColumn returns how many of the panel's registers come before the tile's.
func (t tile) firstColumn() int { return t.part * t.across() }

// columnBytes returns how much of a plain panel one step takes for each output, and stepBytes for all.
func (t tile) columnBytes() int { return multipliers[t.multiplier].step * t.weights.size }

func (t tile) stepBytes() int { return t.panelWidth() * t.columnBytes() }

// chunkBytes returns the size of a chunk as it is stored, and plainChunkBytes once it is decoded.
func (t tile) chunkBytes() int {
	if t.isCompact() {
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
	return t.role == widening || t.role == decoding || t.source >= widenedCopy
}

// sharesPairs reports whether the copy holds two steps in each word.
func (t tile) sharesPairs() bool {
	return t.role == decoding || t.source == decodedCopy && t.multiplier == fma
}
