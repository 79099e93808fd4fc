package kernel

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// The generated tables' names for the types.
const (
	float32Type  = view.Float32
	bfloat16Type = view.BFloat16
	float16Type  = view.Float16
)

// Order is the order of the values in a chunk of a panel.
type Order uint8

// The orders.
const (
	// Words holds one 32-bit word of each output: a float32, or the 16-bit values of two adjacent k.
	Words Order = iota
	// Halves holds one 16-bit value of each output, then the next k of each.
	Halves
	// Quads holds four adjacent 16-bit values of each output.
	Quads
	// RowBlocks holds RowBlock values of one output, then as many of the next. The last block may be shorter.
	RowBlocks
	// Integers is Words of int16 values, whose scales lie beside them. A compact chunk has two words of each output.
	Integers
	// SplitIntegers has such values as bytes, in units: the high bytes of eight k of each output, those of the next
	// eight, and then the low bytes in the same way.
	SplitIntegers
)

const (
	// RowBlock is the values of k in a chunk of RowBlocks.
	RowBlock = 256
	// TurnChunks is how many chunks make a turn. With several streams, each has one of them.
	TurnChunks = 8
	// TableBytes is the size of a compact panel's table of high bytes.
	TableBytes = 16
)

// Packing is how a kernel wants its weights.
type Packing struct {
	Type    view.DType
	Order   Order
	Width   int // outputs in a panel
	Streams int // runs of memory that a panel's chunks are dealt among

	// CodeLanes is the bytes that one instruction decodes, which decides the order of a compact chunk. It is 0 for a plain one.
	CodeLanes int
}

// HasIntegers reports whether the packing is for Int16.
func (p *Packing) HasIntegers() bool { return p.Order >= Integers }

// HasEscapes reports whether the packing is compact through a table, which may lack some values.
func (p *Packing) HasEscapes() bool { return p.IsCompact() && !p.HasIntegers() }

// BlockSideBytes returns what a panel of Integers has beside each block: its scales and terms, or their exponents.
func (p *Packing) BlockSideBytes() int {
	if p.IsCompact() {
		return p.Width
	}
	return 8 * p.Width
}

// IsCompact reports whether each weight is stored in 12 bits.
func (p *Packing) IsCompact() bool { return p.CodeLanes > 0 }

// ChunkDepth returns the values of k in a chunk.
func (p *Packing) ChunkDepth() int {
	switch {
	case p.Order == Quads, p.HasIntegers() && p.IsCompact():
		return 4
	case p.Order == RowBlocks:
		return RowBlock
	default:
		return 4 / p.Type.Size()
	}
}

// ChunkBytes returns the size of a chunk.
func (p *Packing) ChunkBytes() int { return p.bytes(p.ChunkDepth()) }

// Offset returns where k, a multiple of DepthUnit, starts in each stream of a panel.
func (p *Packing) Offset(k int) int {
	if p.Streams == 1 {
		return p.bytes(k)
	}
	return p.bytes(k) / TurnChunks
}

func (p *Packing) bytes(depth int) int {
	if p.IsCompact() {
		return depth * p.Width * 3 / 2
	}
	return depth * p.Width * p.Type.Size()
}

// DepthUnit divides every offset along k at which a tile may start.
func (p *Packing) DepthUnit() int {
	switch p.Order {
	case RowBlocks:
		return RowBlock
	case Integers, SplitIntegers:
		return arithmetic.Block
	default:
		return 64 // whole turns of every loop, and whole cache lines of x
	}
}

// Coding is the argument of the encoder, which turns plain chunks that lie end to end into compact ones.
//
// A high byte's code is its sign, as 8, plus CodeOf[min(magnitude − Floor, 15)], where the
// difference stops at 0. Escaped gets a byte for each low byte: 1 if Table lacks its high byte, or else 0.
type Coding struct {
	Plain, Compact, Escaped mem.Ptr
	ChunkStride, TurnStride int // of Compact
	Turns                   int
	Floor, CodeOf, Table    [TableBytes]byte
}
