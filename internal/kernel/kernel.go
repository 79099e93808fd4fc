// Package kernel holds the innermost loops. They are leaves: no policy, no
// threads, no allocation. docs/kernels.md describes them.
package kernel

//go:generate go run -C ../../tools ./asmgen -out ../internal/kernel

import (
	"github.com/packmul/packmul/internal/mem"
	"github.com/packmul/packmul/internal/view"
)

// MaxRows is the height of the tallest tile.
const MaxRows = 6

// Tile is the argument of a tile routine, which computes
//
//	Out = Start + X·Wᵀ
//
// for a few rows and the full width of its panels. Strides are in bytes.
type Tile struct {
	X           mem.Ptr
	XStride     int
	W           mem.Ptr
	PanelStride int
	Steps       int // values of k, or pairs of them for a dot-product kernel
	Start       mem.Ptr
	StartStride int
	Out         mem.Ptr
	OutStride   int

	// For each cache line of W that it reads, a one-panel routine prefetches
	// Ahead and moves it on by AheadStep. Ahead need not be a valid address.
	Ahead     uintptr
	AheadStep int

	// For the portable kernel, which widens weights in memory.
	widened  *[portableBlock]float32
	widening run
}

// Tiles lists tile routines by their number of rows. Only One is always there.
type Tiles [MaxRows + 1]struct {
	One func(*Tile) // reads one panel

	Wide       func(*Tile) // reads WidePanels panels
	WidePanels int

	// Sparse is One with a prefetch for every Sparseness lines. Its fewer
	// instructions gain 2 to 5% when another thread shares the core.
	Sparse     func(*Tile)
	Sparseness int
}

// Activation is applied to each output. Its values are those of linear.Activation.
type Activation uint8

// The activations.
const (
	None Activation = iota
	ReLU
	GELU
	GELUTanh
	SiLU
)

// Finish is the argument of the last step, which computes
//
//	Y = act(Sums), or act(Y + Sums) under Accumulate
//
// on float32 rows. Neither size may be 0. Y may be Sums. Strides are in bytes.
type Finish struct {
	Sums       mem.Ptr
	SumsStride int
	Y          mem.Ptr
	YStride    int
	Rows, Cols int
	Accumulate bool
}

type finishers [SiLU + 1]func(*Finish)

// arithmetic is one instruction set's computing routines.
type arithmetic struct {
	panelWidth                              int
	tilesF32, tilesBF16, tilesF16, tilesDot Tiles
	finish                                  finishers
}

// A Workspace holds the routines' arguments. They are called through function
// values, so arguments on the stack would be moved to the heap at each call.
// One goroutine at a time may use it.
type Workspace struct {
	Tile    Tile
	finish  Finish
	run     run
	strip   strip
	floats  [portableBlock]float32
	staging [stripRows * packBlockBytes]byte
}

// NewWorkspace returns a Workspace that is ready for use.
func NewWorkspace() *Workspace {
	w := new(Workspace)
	w.Tile.widened = &w.floats
	return w
}

// Release drops the addresses of the last call, which would keep its memory alive.
func (w *Workspace) Release() {
	var none mem.Ptr
	w.Tile.X, w.Tile.W, w.Tile.Start, w.Tile.Out, w.Tile.widening.src = none, none, none, none, none
	w.finish.Y, w.finish.Sums, w.run.src, w.run.dst, w.strip.src, w.strip.dst = none, none, none, none, none, none
}

// Gemm is the kernel for one instruction set and one type of weights.
type Gemm struct {
	*ISA
	Tiles   *Tiles
	Weights view.DType // as packed
	Input   view.DType // the type in which tiles read x
	layout  layout
}

// DepthUnit divides every offset along k at which a tile may start.
const DepthUnit = portableBlock

// Gemm returns the kernel for weights of the given type. With bf16Math, it
// rounds them to bfloat16 if this instruction set can multiply those.
func (isa *ISA) Gemm(weights view.DType, bf16Math bool) *Gemm {
	g := &Gemm{ISA: isa, Tiles: &isa.tilesF32, Weights: weights, Input: view.Float32, layout: words}
	switch {
	case bf16Math && isa.withoutDot != nil:
		g.Tiles, g.Weights, g.Input = &isa.tilesDot, view.BFloat16, view.BFloat16
		return g
	case weights == view.BFloat16:
		g.Tiles, g.layout = &isa.tilesBF16, isa.bf16Layout
	case weights == view.Float16:
		g.Tiles, g.layout = &isa.tilesF16, halves
	}
	if isa.withoutDot != nil {
		g.ISA = isa.withoutDot
	}
	if isa == portable {
		g.layout = rowBlocks
	}
	return g
}
