// Package backend is what passes between linear and the packages that compute for it.
package backend

import (
	"fmt"

	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
)

// Spec describes a layer. linear has checked it, and the backend keeps neither Weight nor Bias.
type Spec struct {
	Weight     Weights
	Bias       []float32 // empty, or one for each row of Weight
	Activation rows.Activation
	Arithmetic arithmetic.Arithmetic // that is allowed
	IsPlain    bool                  // whether no weight may be stored in fewer bits
	Cold       bool
	ISA        isa.Level
	Crew       *crew.Crew // for packing
	RowThreads int        // that share a call of one row
	Note       string     // for the reason that a layer gives
}

// StayInFloat32 gives up the arithmetic that is allowed.
func (s *Spec) StayInFloat32(why string) {
	s.Note += fmt.Sprintf("; it stays in float32 despite Options.%s, as %s", s.Arithmetic.Option(), why)
	s.Arithmetic = arithmetic.Float32
}

// Call is one checked call, whose Y is not empty.
type Call struct {
	Y, X       view.Matrix
	Crew       *crew.Crew
	Accumulate bool
	SkipBias   bool
	Gated      bool
}

// State is a layer's part of linear.Info.
type State struct {
	Kernel      string
	Note        string // to follow the reason for the backend
	Input       view.DType
	Compact     bool
	Int16       bool
	Mapped      bool
	PackedBytes int64
	Packs       int
}

// Layer holds packed weights. Its methods may be called concurrently, but only State during or after Close.
type Layer interface {
	Forward(call Call) error
	// ReadRows copies rows of the weights into dst, from row first on.
	ReadRows(dst view.Matrix, first int) error
	// Stored describes the layer for a file.
	Stored() packed.Stored
	State() State
	Close()
}

// Declined is a backend's reason for leaving a layer to another.
type Declined string

func (d Declined) Error() string { return string(d) }

// Overwriter is a Layer that can pack other weights of its shape and type into
// the memory that it has. Benchmarks use it to time plain packing alone.
type Overwriter interface {
	Overwrite(spec Spec) error
}
