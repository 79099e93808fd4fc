package main

import (
	"fmt"
	"strconv"
)

const (
	maxRows   = 6 // the tallest tile
	cacheLine = 64
)

// A target is the shape of one instruction set's tiles.
type target struct {
	name    string
	lanes   int   // float32 values in a register
	streams int   // runs of memory that the weights are dealt among
	widths  []int // registers across a panel, for each width of panel, widest first

	// widePanels is how many panels a low tile reads at once, by its rows. One
	// panel would give it too few independent sums to hide the FMA's latency.
	widePanels map[int]int
}

// weights is the type of a panel.
type weights struct {
	name string
	size int // bytes that one step of k reads for each column
}

var (
	weightsF32  = weights{"F32", 4}
	weightsBF16 = weights{"BF16", 2}
	weightsF16  = weights{"F16", 2}
	weightsDot  = weights{"Dot", 4} // one step is two bfloat16 values of k, in W and in x

	// weightsWidened is either 16-bit type, for a tile that reads a widening tile's float32 copy.
	weightsWidened = weights{"Widened", 2}
)

// A role is what a tile does beside multiplying. kernel.Routines describes each.
type role string

const (
	plain     role = ""
	streaming role = "_streaming"
	sparse    role = "_sparse"
	widening  role = "_widening"
)

// A tile is one GEMM routine.
type tile struct {
	target
	weights      weights
	rows, panels int
	vectors      int // registers across one panel
	role         role
}

func (t tile) routineName() string {
	width := strconv.Itoa(t.panelWidth())
	if t.panels > 1 {
		width += fmt.Sprint("x", t.panels)
	}
	return fmt.Sprintf("gemm%s_%dx%s_%s%s", t.weights.name, t.rows, width, t.name, t.role)
}

func (t tile) panelWidth() int { return t.lanes * t.vectors }

// across returns the number of registers in one row of sums.
func (t tile) across() int { return t.panels * t.vectors }

// stepBytes returns how much of a panel one step of k takes.
func (t tile) stepBytes() int { return t.panelWidth() * t.weights.size }

// widenedOffset returns where a column's float32 weights for step k of a turn lie in the widened copy.
func (t tile) widenedOffset(column, k int) int { return 4 * (k*t.panelWidth() + column*t.lanes) }

// usesWidened reports whether t writes or reads that copy.
func (t tile) usesWidened() bool { return t.role == widening || t.weights == weightsWidened }
