// Package packed holds the types that pass between prepack and the backends.
package packed

import (
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Format names an order of weights. Equal formats of one layer are the same bytes.
type Format struct {
	ID    string // opaque to prepack
	Bytes int
}

// Weights is a layer's weights in one format.
type Weights struct {
	Format Format
	Data   mem.Ptr // aligned to a cache line
}

// Repacker fills dst, which is zeroed, from src.
type Repacker interface {
	Repack(dst, src *Weights) error
}

// Store holds one layer's packed weights. It is safe for concurrent use.
type Store interface {
	// Acquire returns the weights in the given format, repacking if none are.
	// They stay valid until Release, whatever other calls do.
	Acquire(format Format, repacker Repacker) (*Weights, error)
	// AcquireAny is Acquire for whichever format was used last.
	AcquireAny() (*Weights, error)
	Release(w *Weights)
	// Usage returns the bytes held, and how many times the weights have been packed.
	Usage() (bytes int64, packs int)
	// Close frees the memory, as soon as none of it is acquired.
	Close()
}

// Stored is a layer as a file holds it.
type Stored struct {
	// Operand has no memory where Fill writes its rows instead, which are then in a row-major layout.
	engine.Operand
	Fill func(dst view.Matrix, first int) error

	Bias    []float32
	Source  view.DType // of the weights that the layer was made from
	Rounded bool       // whether the arithmetic has rounded those
	Settled bool       // whether they have been found not to suit the compact layout
}

// Original returns the type of the weights that the layer was made from, or of what is left of them if they were rounded.
func (s *Stored) Original() view.DType {
	switch s.RoundedBy() {
	case arithmetic.BFloat16:
		return s.Type
	case arithmetic.Int16:
		return view.Float32
	default:
		return s.Source
	}
}

// RoundedBy returns the arithmetic that has rounded the weights, or else Float32.
func (s *Stored) RoundedBy() arithmetic.Arithmetic {
	switch {
	case s.HasIntegers():
		return arithmetic.Int16
	case s.Rounded:
		return arithmetic.BFloat16
	}
	return arithmetic.Float32
}

// ReadRows copies rows of weights that are in memory into dst, from row first on.
func (s *Stored) ReadRows(dst view.Matrix, first int) error {
	scratch := engine.TakeScratch(0)
	defer scratch.Release()
	return mem.Survive(func() error {
		s.Unpack(scratch, dst, first)
		return nil
	})
}

// Mapping is a claim on memory that holds stored layers.
type Mapping interface{ Release() }
