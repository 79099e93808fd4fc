// Package kernel holds the innermost loops. They are leaves: no policy, no
// threads, no allocation. docs/kernels.md describes them.
package kernel

//go:generate go run -C ../../tools ./asmgen -out ../internal/engine/kernel

import "github.com/packmul/packmul/internal/memory/mem"

// MaxRows is the height of the tallest tile.
const MaxRows = 6

// Tile is the argument of a tile routine, which computes
//
//	Out = Start + X·Wᵀ
//
// for a few rows and the full width of its panels. Strides are in bytes.
type Tile struct {
	X            mem.Ptr
	XStride      int
	W            mem.Ptr // in the first stream
	PanelStride  int
	StreamStride int
	Steps        int // values of k, or pairs of them for a dot-product kernel
	Start        mem.Ptr
	StartStride  int
	Out          mem.Ptr
	OutStride    int

	// A one-panel routine prefetches from Ahead, which need not be a valid address. It
	// moves that on by AheadStep for each cache line that it moves along a stream of W.
	Ahead     uintptr
	AheadStep int

	// Widened holds 16-bit weights as float32, one step after another.
	Widened mem.Ptr

	// For the portable kernel, which widens weights in memory.
	floats   *[portableBlock]float32
	widening run
}

// Routines is the ways to compute a tile of one height. All give the same bits, and only One is always there.
type Routines struct {
	One func(*Tile) // reads one panel, and prefetches in every stream

	Wide       func(*Tile) // reads WidePanels panels
	WidePanels int

	// Streaming is One, tuned for a single tile whose weights come from memory.
	Streaming func(*Tile)

	// Sparse is One with prefetches in one stream only, for when there is a tile for each.
	// Its fewer instructions gain 2 to 5% when another thread shares the core.
	Sparse func(*Tile)

	// Widening 16-bit weights takes turns with the FMAs, so the first of several tiles can
	// do it for all. Widening is One and fills Tile.Widened, and Widened reads that in place of W.
	Widening, Widened func(*Tile)
}

// Tiles lists the routines by their number of rows.
type Tiles [MaxRows + 1]Routines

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
	lanes, streams int
	widths         []tileSet // widest first
	finish         finishers
}

// tileSet is the tiles for one width of panel.
type tileSet struct {
	panelWidth                              int
	tilesF32, tilesBF16, tilesF16, tilesDot Tiles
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
	staging [8 << 10]byte // holds a strip of a block, or a piece of y
}

// NewWorkspace returns a Workspace that is ready for use.
func NewWorkspace() *Workspace {
	w := new(Workspace)
	w.Tile.floats = &w.floats
	return w
}

// Release drops the addresses of the last call, which would keep its memory alive.
func (w *Workspace) Release() {
	var none mem.Ptr
	w.Tile.X, w.Tile.W, w.Tile.Start, w.Tile.Out, w.Tile.widening.src = none, none, none, none, none
	w.finish.Y, w.finish.Sums, w.run.src, w.run.dst, w.strip.src, w.strip.dst = none, none, none, none, none, none
}
