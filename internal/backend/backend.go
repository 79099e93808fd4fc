// Package backend is what passes between linear and the packages that compute for it.
package backend

import (
	"errors"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
)

// ErrUnsupported is linear.ErrUnsupported.
var ErrUnsupported = errors.New("linear: unsupported")

// Spec describes a layer. linear has checked it, and the backend keeps neither Weight nor Bias.
type Spec struct {
	Weight     view.Matrix
	Bias       []float32 // empty, or one for each row of Weight
	Activation kernel.Activation
	BF16Math   bool
	ISA        *kernel.ISA
	Crew       *crew.Crew // for packing
}

// Call is one checked call, whose Y is not empty.
type Call struct {
	Y, X       view.Matrix
	Crew       *crew.Crew
	Accumulate bool
	SkipBias   bool
}

// State is a layer's part of linear.Info.
type State struct {
	Kernel      string
	Note        string // to follow the reason for the backend
	PackedBytes int64
	Packs       int
}

// Layer holds packed weights. Forward may be called concurrently, but not during or after Close.
type Layer interface {
	Forward(call Call) error
	State() State
	Close()
}

// Declined is a backend's reason for leaving a layer to another.
type Declined string

func (d Declined) Error() string { return string(d) }

// Overwriter is a Layer that can pack other weights of its shape and type into
// the memory that it has. Benchmarks use it to time packing alone.
type Overwriter interface {
	Overwrite(spec Spec) error
}
