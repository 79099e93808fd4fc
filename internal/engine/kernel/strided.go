package kernel

import (
	"math/bits"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

const (
	// StridedRows is the tallest tile on a row-major [K, N] matrix.
	StridedRows = 6
	// TransposingRows is the tallest on an [N, K] one.
	TransposingRows = 4
	// StridedUnit divides the width of both, and the depth of the second.
	StridedUnit = 16
)

// Strided is the argument of the tiles on weights that are not packed, which compute
//
//	Out = X·W, or Out += X·W if Continues
//
// for float32 X and Out. Strides are in bytes.
type Strided struct {
	X         mem.Ptr
	XStride   int
	W         mem.Ptr
	WStride   int
	Out       mem.Ptr
	OutStride int
	Steps     int
	Ahead     int // how many bytes beyond the weights to prefetch
	Continues bool

	w, out mem.Ptr
	panels int
}

type stridedTile struct {
	routine func(*Strided)
	width   int
}

type (
	stridedTiles     [view.Float16 + 1][StridedRows + 1][]stridedTile // by type and rows, widest first
	transposingTiles [TransposingRows + 1]func(*Strided)
)

// Multiply runs the tiles on a row-major W of the given type. cols is a multiple of StridedUnit.
//
//go:noinline
func (s *Set) Multiply(a *Strided, weights view.DType, rows, cols int) {
	done := 0
	for _, tile := range s.strided[weights][rows] {
		if left := cols - done; left >= tile.width {
			a.w, a.out, a.panels = a.W.Add(done*weights.Size()), a.Out.Add(4*done), left>>bits.TrailingZeros(uint(tile.width))
			tile.routine(a)
			done += a.panels * tile.width
		}
	}
}

// MultiplyTransposed runs the tiles on a float32 W that has a row for each output, in a set that Chains.
// cols and the steps are positive multiples of StridedUnit.
//
//go:noinline
func (s *Set) MultiplyTransposed(a *Strided, rows, cols int) {
	a.w, a.out, a.panels = a.W, a.Out, cols/StridedUnit
	s.transposing[rows](a)
}
