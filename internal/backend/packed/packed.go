// Package packed holds the types that pass between prepack and the backends.
package packed

import "github.com/packmul/packmul/internal/memory/mem"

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
	Release(w *Weights)
	// Usage returns the bytes held, and how many times the weights have been packed.
	Usage() (bytes int64, packs int)
	// Close frees the memory, as soon as none of it is acquired.
	Close()
}
