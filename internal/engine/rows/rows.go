// Package rows holds the routines that go along rows: they convert, transpose,
// activate and normalize. Like the tiles they are leaves, with no threads and no allocation.
package rows

import (
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Routines is one instruction set's.
type Routines struct {
	*Arithmetic
	*Movers
}

// For returns an instruction set's routines.
func For(level isa.Level) Routines { return sets[level.Base()] }

// Native returns the fastest routines of this CPU, for work whose results do not depend on them.
func Native() Routines { return For(isa.Native()) }

// Block is how many values the arithmetic takes at a time.
const Block = 16

// Args is the argument of the arithmetic: rows of Count float32 values, a positive multiple of Block.
// From one row to the next, each pointer moves on by its stride in bytes.
type Args struct {
	Y, A, B, C                         mem.Ptr
	YStride, AStride, BStride, CStride int
	Rows, Count                        int
	P                                  [3]float32
	Ahead                              int // bytes from A to what is needed next
}

// Arithmetic is routines that give the same bits on every instruction set but the portable one.
// Below, b and c are the first values of B and C, and decay(v) is 2^(v·P1), for v ≤ 0.
type Arithmetic struct {
	Largest      func(*Args) // b = max(A), at least the lowest finite number
	Exponentiate func(*Args) // Y = decay(A − b); c = ΣY

	// Rebase merges partial softmaxes, one in each lane: maxima A and sums Y take in maxima C and sums B.
	// Then B and C hold the factors of the old and the new terms.
	Rebase func(*Args)
	Blend  func(*Args) // Y = Y·b + A·c

	Scale     func(*Args) // Y = A·P0
	ScaleRows func(*Args) // Y = A·b
	Multiply  func(*Args) // Y = A·B
	Add       func(*Args) // Y = A + B
	Sum       func(*Args) // c = Σ(A − b)
	Moments   func(*Args) // c, b = Σ(A − b), Σ(A − b)²; it prefetches Y
	Normalize func(*Args) // Y = (A − P0 − P1)·P2·B + C; it prefetches Ahead

	// These two give the same bits on the portable set too.
	Magnitude  func(*Args) // b = max |A|; it prefetches Ahead
	AddSquares func(*Args) // Y += (A·b)², with each step rounded

	MultiplyAdd func(*Args) // Y += A·B
	SigmoidGate func(*Args) // Y = sigmoid(A)·B

	Delta        func(*Delta)
	DeltaColumns int // that it takes at a time

	RotatePairs  func(*Args) // Y = A·B + A'·C, where A' has each pair of A swapped
	RotateHalves func(*Args) // Y, A = Y·B − A·C, A·B + Y·C

	move   func(*Args) // Y = A
	finish finishers
	// finishNarrow stores bfloat16, and does not accumulate. Only AVX-512 has it.
	finishNarrow finishers
}

// Movers is routines that move and convert data. The portable set has only the conversions and TransposeWords.
type Movers struct {
	// These turn eight rows into columns: of 32-bit words, of their halves, or of pairs of words.
	TransposeWords, TransposeHalves, TransposeQuads func(*Strip)
	// Spread copies a run in pieces. The others interleave it with a second one, by 16 bits or by 64.
	Spread, Interleave, InterleaveQuads func(*Spread)

	widenBF16, narrowBF16, widenF16, narrowF16, truncate func(*run)

	sumBags [view.Float16 + 1][]bagRoutine // for each type of table, from the widest
}

// The sizes of a Strip.
const (
	StripRows      = 8
	StripUnitBytes = 32
)

// Strip is the argument of a transposition. Its rows have Words words, in whole units.
// Each column becomes a chunk, and eight chunks a turn. Strides are in bytes.
type Strip struct {
	Src, Dst                            mem.Ptr
	SrcStride                           int
	ChunkStride, TurnStride, HalfStride int
	Words                               int
	Ahead                               uintptr // where to prefetch as many bytes as are written
}

// Spread is the argument of a copy in pieces of Bytes, a multiple of 32, that are written DstStride apart.
type Spread struct {
	Src, Dst                 mem.Ptr
	Pieces, Bytes, DstStride int
	Second                   int // bytes from Src to the run that it is interleaved with
	Ahead                    int // bytes from Src to what is prefetched
}

// A Workspace holds the routines' arguments. They are called through function
// values, so arguments on the stack would be moved to the heap at each call.
// Its zero value is ready, and one goroutine at a time may use it.
type Workspace struct {
	Args   Args
	Strip  Strip
	Spread Spread
	Delta  Delta
	Bags   Bags
	finish finishing
	run    run
	move   Args
	strip  Strip

	floats  [256]float32                   // between two 16-bit types
	turned  [StripRows * copyBlock]float32 // before a transposition
	staging [2048]float32                  // a piece of y, or of weights to truncate
}

// Release drops the addresses of the last call, which would keep its memory alive.
func (w *Workspace) Release() {
	var none mem.Ptr
	w.Args.Y, w.Args.A, w.Args.B, w.Args.C = none, none, none, none
	w.Strip.Src, w.Strip.Dst, w.strip.Src, w.strip.Dst, w.Spread.Src, w.Spread.Dst = none, none, none, none, none, none
	w.Bags.Y, w.Bags.Table = none, none
	w.Delta.Before, w.Delta.After = none, none
	w.finish.Y, w.finish.Sums, w.run.src, w.run.dst, w.move.Y, w.move.A = none, none, none, none, none, none
}

// Call runs a routine. Assembly cannot be preempted, and nor can a loop of calls
// to it: this function's prologue is where the scheduler gets in.
//
//go:noinline
func Call[A Args | Strip | Spread | Delta | Bags | finishing | run](routine func(*A), args *A) {
	routine(args)
}
