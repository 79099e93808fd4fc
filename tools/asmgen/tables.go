package main

import (
	"fmt"
)

const (
	maxRows = 6 // the tallest tile

	// A sparse tile prefetches once for every sparseness lines that it reads. It
	// serves where so many tiles share the job, and those have minSparseRows or more.
	sparseness    = 4
	minSparseRows = 4
)

// A target is the shape of one instruction set's tiles.
type target struct {
	name    string
	lanes   int // float32 values in a register
	vectors int // registers across one panel

	// widePanels is how many panels a low tile reads at once, by its rows. One
	// panel would give it too few independent sums to hide the FMA's latency.
	widePanels map[int]int
	// sparseUnroll is the unroll of the sparse tiles, or 0 if there are none.
	sparseUnroll int
}

func (t target) panelWidth() int { return t.lanes * t.vectors }

// weights is how a tile reads its panel.
type weights struct {
	name string
	size int // bytes that one step of k reads for each column
}

var (
	weightsF32  = weights{"F32", 4}
	weightsBF16 = weights{"BF16", 2}
	weightsF16  = weights{"F16", 2}
	weightsDot  = weights{"Dot", 4} // one step is two bfloat16 values of k, in W and in x
)

// A tile is one GEMM routine.
type tile struct {
	target
	weights      weights
	rows, panels int
	sparse       bool
}

// unroll returns the steps of k in one turn of the loop.
func (t tile) unroll() int {
	if t.sparse {
		return t.sparseUnroll
	}
	return 4
}

func (t tile) routineName() string {
	name := fmt.Sprintf("gemm%s_%dx%d_%s", t.weights.name, t.rows, t.panels*t.panelWidth(), t.name)
	if t.sparse {
		name += "_sparse"
	}
	return name
}

// across returns the number of registers in one row of sums.
func (t tile) across() int { return t.panels * t.vectors }

// stepBytes returns how far one step of k moves along a panel.
func (t tile) stepBytes() int { return t.panelWidth() * t.weights.size }

// prefetches returns how many lines of each panel a turn of the loop prefetches:
// as many as it reads, as a rule. For one row of x the hardware's prefetcher
// does best alone: on Zen 3, more requests cost 10% of the bandwidth.
func (t tile) prefetches() int {
	if t.rows == 1 && t.panels > 1 {
		return 0
	}
	lines := t.unroll() * t.stepBytes() / 64
	if t.sparse {
		return lines / sparseness
	}
	return lines
}

// streamDistance is how many bytes ahead a wide tile prefetches in each of its panels.
const streamDistance = 512

type arithmetic interface {
	tile(t tile)
	finish(activation func(vectorUnit))
}

func writeArithmetic(f *file, isa arithmetic, on target, kinds ...weights) {
	f.table("var %sArithmetic = arithmetic{\npanelWidth: %d,", on.name, on.panelWidth())
	for _, kind := range kinds {
		f.table("tiles%s: Tiles{", kind.name)
		for rows := 1; rows <= maxRows; rows++ {
			write := func(panels int, sparse bool) string {
				t := tile{on, kind, rows, panels, sparse}
				f.routine(t.routineName(), "Tile")
				isa.tile(t)
				return t.routineName()
			}
			entry := "One: " + write(1, false)
			if panels := on.widePanels[rows]; panels > 1 {
				entry += fmt.Sprintf(", Wide: %s, WidePanels: %d", write(panels, false), panels)
			}
			if on.sparseUnroll > 0 && rows >= minSparseRows {
				entry += fmt.Sprintf(", Sparse: %s, Sparseness: %d", write(1, true), sparseness)
			}
			f.table("%d: {%s},", rows, entry)
		}
		f.table("},")
	}
	f.table("finish: finishers{")
	for _, a := range activations {
		name := fmt.Sprintf("finish%s_%s", a.name, on.name)
		f.routine(name, "Finish")
		isa.finish(a.apply)
		f.table("%s: %s,", a.name, name)
	}
	f.table("},\n}\n")
}

type mover interface {
	transpose(splitPairs bool)
	widen(from weights)
	narrow(to weights)
}

func writeMovers(f *file, isa mover, on target) {
	f.table("var %sMovers = movers{", on.name)
	begin := func(field, argument string) {
		name := field + "_" + on.name
		f.routine(name, argument)
		f.table("%s: %s,", field, name)
	}
	begin("transposeWords", "strip")
	isa.transpose(false)
	begin("transposeHalves", "strip")
	isa.transpose(true)
	for _, kind := range []weights{weightsBF16, weightsF16} {
		begin("widen"+kind.name, "run")
		isa.widen(kind)
		begin("narrow"+kind.name, "run")
		isa.narrow(kind)
	}
	f.table("}")
}
