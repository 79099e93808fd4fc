// Package kernel holds the tiles, which multiply. They are leaves: no policy, no
// threads, no allocation. docs/kernels.md describes them.
package kernel

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Gemm is a kernel: the tiles for one packing of the weights, and all that the driver must know of them.
//
// Each routine sets up and clears its own state, since a goroutine may change threads between two calls.
type Gemm struct {
	Packing
	Arithmetic arithmetic.Arithmetic

	Rows    int // of the tallest tile on a whole panel
	RowUnit int // rows of x that are interleaved step by step; tiles start at multiples of it
	Step    int // values of k that one instruction takes

	MemoryRows int // up to so many rows, reading the weights takes longer than multiplying
	WideRows   int // so many rows end in a tile that is better Wide; 0 is none
	WidenTiles int // from so many tiles on, the first widens the weights for the others; 0 is never

	Tall *Gemm // for tall batches on the same weights, with the same bits; it may be nil

	Tiles          []Routines       // by their number of rows
	Compress       func(*Coding)    // for a compact packing
	Measure, Round func(*Rounding)  // for integers
	Split          func(*Splitting) // for SplitIntegers
}

// Input returns the type in which the tiles read x.
func (g *Gemm) Input() view.DType { return g.Arithmetic.Input() }

// ReadsLinear reports whether the tiles also read weights that lie in one stream.
func (g *Gemm) ReadsLinear() bool { return g.Tiles[1].Linear != nil }

// PanelUnit returns how many panels the tallest tile takes at once.
func (g *Gemm) PanelUnit() int { return max(1, g.Tiles[g.Rows].Wide.Panels) }

// StreamsPrefetched returns in how many adjacent streams each of a variant's tiles prefetches.
func (g *Gemm) StreamsPrefetched(v Variant) int {
	switch {
	case v == Sparse:
		return 1
	case g.ReadsLinear() && (v == HalfPanels || v == Decoding):
		return g.Streams / 2
	}
	return g.Streams
}

// Widens reports whether the weights are stored in a narrower type than they are multiplied in.
func (g *Gemm) Widens() bool { return g.Type != g.Input() && !g.HasIntegers() }

// Routines is the ways to compute a tile of one height. All give the same bits, and only One is always there,
// up to Gemm.Rows. Above that there are only Halves. A Tall kernel's highest tiles have only Wide.
type Routines struct {
	One func(*Tile) // reads one panel, and prefetches in every stream

	// Wide has enough sums to hide the FMA's latency, for a lone tile on a cached layer.
	Wide Spanning
	// Streaming is for a lone tile on a layer that may come from memory.
	Streaming Spanning
	// Linear is for a lone tile on weights that lie in one stream. If it is there, all the routines can read those.
	Linear func(*Tile)

	// Sparse is One with prefetches in one stream only, for when there is a tile for each.
	Sparse func(*Tile)

	// Widening 16-bit weights takes turns with the FMAs, so the first of several tiles can
	// do it for all. Widening is One and fills Tile.Widened, and Widened reads that in place of W.
	Widening, Widened func(*Tile)
	// Decoding and Decoded are such a pair for compact weights that they share as bfloat16.
	// That is half the stores, for CPUs that can widen beside their FMAs.
	Decoding, Decoded func(*Tile)

	// Halves each take half of a panel's outputs, which leaves registers for twice the rows.
	// So each weight is decoded once, and never stored.
	Halves []func(*Tile)
}

// A Variant is some routines that serve a block's tiles together.
type Variant uint8

// The variants, which Routines describes.
const (
	Plain Variant = iota
	Wide
	Streaming
	Linear
	Sparse
	HalfPanels
	Widening
	Decoding
)

// Shares reports whether the first tile leaves a copy of the weights for the others.
func (v Variant) Shares() bool { return v >= Widening }

// Of returns a variant's routine for one panel, and any that serves in its place where several panels fit.
func (r *Routines) Of(v Variant, isFirstTile bool) (one func(*Tile), several Spanning) {
	switch {
	case v == Wide:
		return r.One, r.Wide
	case v == Streaming:
		return r.One, r.Streaming
	case v == Linear:
		return r.Linear, several
	case v == Sparse:
		return r.Sparse, several
	case v == Widening && isFirstTile:
		return r.Widening, several
	case v == Widening:
		return r.Widened, several
	case v == Decoding && isFirstTile:
		return r.Decoding, several
	case v == Decoding:
		return r.Decoded, several
	}
	return r.One, several
}

// Spanning is a routine that reads so many panels at once.
type Spanning struct {
	Routine func(*Tile)
	Panels  int
}

// Tile is the argument of a tile routine, which computes
//
//	Out = Start + X·Wᵀ
//
// for a few rows and the full width of its panels. Strides are in bytes.
type Tile struct {
	X            mem.Ptr
	XStride      int     // between units of rows
	W            mem.Ptr // in the first stream
	PanelStride  int
	StreamStride int // from one of a turn's chunks to the next
	TurnStride   int
	Steps        int
	Start        mem.Ptr
	StartStride  int
	Out          mem.Ptr
	OutStride    int

	// A one-panel or streaming routine prefetches from Ahead, which need not be a valid address. It
	// moves that on by AheadStep for each cache line that it moves along a stream of W.
	Ahead       uintptr
	AheadStep   int
	AheadStride int // between the lines that a tile of Integers prefetches at once, unless it is alone
	turnStep    int //nolint:unused // assembly keeps a multiple of AheadStep here

	// Widened holds 16-bit weights as the tile multiplies them, one step after another, with room for whole turns.
	Widened mem.Ptr
	// Decoded is DecodedBytes of room for the routine's own use.
	Decoded mem.Ptr

	// For compact weights: the panel's table, its directory from the first turn on, and the layer's escapes.
	// For Integers, Table is the first block's scales.
	Table, Directory, Escapes mem.Ptr
	SideStride                int
	table                     [TableBytes]byte //nolint:unused // assembly keeps a copy here

	units, swap, before, beforeStride, afterStride uintptr //nolint:unused // tiles of Integers keep these here

	// AMX's configuration. Assembly writes all but its reserved bytes, which must stay zero.
	matrices [64]byte //nolint:unused // only assembly uses it
	staged   uintptr  //nolint:unused // AMX's next batch of weights
}

// DecodedBytes holds four turns of the widest panel.
const DecodedBytes = 8 << 10
