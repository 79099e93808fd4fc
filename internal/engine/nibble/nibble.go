// Package nibble holds the kernels for weights of 4.5 bits, from which a decoder guesses its next tokens. No result
// ever comes from them, so they need not agree to the last bit. docs/kernels.md describes the layout.
package nibble

import (
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
)

const (
	// Width is the outputs of a panel.
	Width = 16
	// Streams is the panels that a tile reads at once, each from its own run of memory.
	Streams = 4
	// Group is the values of k that share a scale.
	Group = 32
	// Depth is those of a block.
	Depth = 2 * Group
	// BlockBytes is a panel's block: for each output, eight words of eight nibbles and a word of two bfloat16 scales.
	BlockBytes = 9 * 4 * Width

	// MostRows are those of the tallest tile.
	MostRows = 4
	// InputBytes is the size of an Input.
	InputBytes = Depth + 4*4

	// zero is the nibble that stands for 0.
	zero = 8
)

// An Input is Depth values of x, rounded to 8 bits.
type Input struct {
	Values  [Depth]int8
	Scales  [2]float32
	Offsets [2]int32 // what cancels the nibbles' zero
}

// A Tile is the argument of Multiply, which writes Streams × Width sums for each row.
type Tile struct {
	W            mem.Ptr // in the first stream
	StreamStride int
	BlockStride  int // NEON's tile takes only BlockBytes
	Ahead        int // how far x86's tiles prefetch
	X            *Input
	XStride      int // between rows
	Blocks       int
	Out          *float32
}

// Args is the argument of the routine that rounds weights.
type Args rows.Args

// Kernels is one instruction set's.
type Kernels struct {
	Name        string
	Multiply    func(*Tile)
	Taller      []func(*Tile) // by their rows, from 2 on, if there are any
	round       func(*Args)
	roundInputs func(*Rounding)
}

// For returns the fastest kernels at a level, or nil if this CPU has no dot product of bytes there.
func For(level isa.Level) *Kernels {
	all := Available(level)
	if len(all) == 0 {
		return nil
	}
	return all[len(all)-1]
}

// Rows returns how many rows one tile takes at most.
func (k *Kernels) Rows() int { return max(1, len(k.Taller)-1) }

// TileOf returns the one for up to Rows.
func (k *Kernels) TileOf(rows int) func(*Tile) {
	if rows == 1 {
		return k.Multiply
	}
	return k.Taller[rows]
}

// RoundWeights writes a panel's blocks. The weights are those of Width outputs for one k, and then for the next.
func (k *Kernels) RoundWeights(panel []byte, blockStride int, weights []float32) {
	blocks := len(weights) / (Depth * Width)
	k.round(&Args{
		Y: mem.Start(panel), YStride: blockStride,
		A: mem.Start(weights[:blocks*Depth*Width]), AStride: 4 * Depth * Width,
		B: mem.Start(panel), C: mem.Start(panel), // not read, but they must stay addresses
		Rows: blocks, Count: Width,
	})
}
