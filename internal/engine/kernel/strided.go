package kernel

import (
	"math/bits"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

const (
	// StridedRows is the tallest tile on a row-major [K, N] matrix.
	StridedRows = 6
	// prefetchingRows is the tallest of those that prefetches.
	prefetchingRows = 4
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
	// Next, unless it is the zero value, is prefetched instead, as fast as the weights are read.
	Next Region

	w, out mem.Ptr
	panels int
	// Four steps prefetch in four runs. The cursor then moves on by turnStep, and from panel to panel by panelStep.
	cursor                         uintptr
	runStride, turnStep, panelStep int
}

// A Region is memory that is prefetched in four runs at once, which is a sixth faster than in one.
type Region struct {
	cursor    uintptr
	runStride int
}

const regionRuns = 4

// RegionAt returns the region of so many bytes.
func RegionAt(start mem.Ptr, bytes int) Region { return Region{start.Addr(), bytes / regionRuns} }

// aim sets the prefetches for some panels, each of whose steps reads so many bytes.
func (a *Strided) aim(stepBytes int) {
	if a.Next == (Region{}) {
		a.cursor = a.w.Addr() + uintptr(a.Ahead)
		a.runStride = a.WStride
		a.turnStep = regionRuns * a.WStride
		a.panelStep = stepBytes
		return
	}
	a.cursor = a.Next.cursor
	a.runStride = a.Next.runStride
	a.turnStep = stepBytes
	a.panelStep = stepBytes * (a.Steps / regionRuns)
	a.Next.cursor += uintptr(a.panels * a.panelStep)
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
			if rows <= prefetchingRows {
				a.aim(tile.width * weights.Size())
			}
			tile.routine(a)
			done += a.panels * tile.width
		}
		if done == cols {
			return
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
