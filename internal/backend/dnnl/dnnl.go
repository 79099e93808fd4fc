// Package dnnl holds the types that pass between the C bridge and its callers.
package dnnl

import (
	"errors"

	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// ErrUnimplemented means that oneDNN has no implementation for a shape.
var ErrUnimplemented = errors.New("unimplemented")

// Layout is a serialized oneDNN memory descriptor.
type Layout string

// Shape is everything that a primitive is made for. x is contiguous, and y is contiguous float32.
type Shape struct {
	M, N, K        int
	Input, Weights view.DType
	Sum            bool // add to y instead of overwriting it
	Threads        int
	Layout         Layout // of the weights; empty lets oneDNN choose, which ACL needs
}

// Matmul is a primitive. One thread at a time may use it.
type Matmul struct {
	Handle       uintptr
	Impl         string
	Format       packed.Format
	Layout       Layout
	Blocking     Blocking
	ScratchBytes int
}

// Blocking is where oneDNN keeps each element of [K, N] weights.
type Blocking struct {
	Strides [2]int
	Blocks  []Block // outermost first
}

// Block is a run of so many indices along one dimension.
type Block struct{ Size, Dimension int }

// Offset returns the place of an element.
func (b *Blocking) Offset(k, n int) int {
	index, offset, stride := [2]int{k, n}, 0, 1
	for i := len(b.Blocks) - 1; i >= 0; i-- {
		block := b.Blocks[i]
		offset += index[block.Dimension] % block.Size * stride
		index[block.Dimension] /= block.Size
		stride *= block.Size
	}
	return offset + index[0]*b.Strides[0] + index[1]*b.Strides[1]
}

// Team is the OpenMP threads of a call.
type Team struct {
	Threads int
	Pins    []int // thread i goes on Pins[i%len(Pins)]; empty leaves them as they are
}

// Body is the handle of a Go function that a team can run.
type Body uintptr

// Operands is the memory of one call.
type Operands struct {
	Y, X, Weights, Scratch mem.Ptr
	// Bias, if set, goes into each row of Y first. It is added under KeepY, and otherwise stored.
	Bias  []float32
	KeepY bool
}

// MaxRows returns the most rows for one primitive. Taller calls are split, which
// bounds scratch memory and keeps x and y far below ACL's 4 GiB for one matrix.
func MaxRows(n, k int) int {
	const floats = 16 << 20
	return max(1, floats/max(n, k, 1))
}
