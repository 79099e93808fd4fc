package engine

import (
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/nibble"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/threads/crew"
)

// Scratch is the memory of one running task.
type Scratch struct {
	Rows     rows.Workspace
	Strided  kernel.Strided
	Nibbles  nibble.Tile
	Courtesy crew.Courtesy

	mu                             sync.Mutex
	tile                           kernel.Tile
	half                           Product // of a gated product
	coding                         kernel.Coding
	rounding                       kernel.Rounding
	floats                         mem.Buffer // rows on their way to being rounded or interleaved
	roundedFor                     rowsOfCall // what rounded holds
	rounded                        mem.Buffer
	splitting                      kernel.Splitting
	records                        mem.Buffer // rows on their way to being split or packed
	tiling                         tiling
	x, sums, widened, weights, own mem.Buffer
	strip                          []byte // of weights

	_ [2 * mem.CacheLine]byte // keeps the next thread's apart
}

// scratches bounds scratch memory, however many goroutines call. A task waits
// for nothing while it holds one, so waiting for one cannot deadlock.
var scratches = make([]Scratch, 2*runtime.NumCPU()+2)

// TakeScratch prefers the one that this worker had last, which is in its cache. The caller must Release it.
func TakeScratch(worker int) *Scratch {
	s := &scratches[worker%len(scratches)]
	if !s.mu.TryLock() {
		s = takeAnyScratch()
	}
	if s.strip == nil {
		s.strip, s.tile.Decoded = mem.Aligned(rows.StripRows*tuning.PackBlockBytes), mem.Start(mem.Aligned(kernel.DecodedBytes))
	}
	return s
}

func takeAnyScratch() *Scratch {
	first := rand.IntN(len(scratches))
	for i := range scratches {
		if s := &scratches[(first+i)%len(scratches)]; s.mu.TryLock() {
			return s
		}
	}
	scratches[first].mu.Lock()
	return &scratches[first]
}

// Room returns so many aligned bytes, which are the caller's until it asks again.
func (s *Scratch) Room(bytes int) mem.Ptr { return s.own.Room(bytes) }

// Release gives s back. It drops the addresses of the last call, which would keep its memory alive.
func (s *Scratch) Release() {
	var none mem.Ptr
	t := &s.tile
	t.X, t.W, t.Start, t.Out, t.Table, t.Directory, t.Escapes, s.coding.Compact = none, none, none, none, none, none, none, none
	s.rounding.X, s.rounding.Gains = none, none
	if s.half.Y.Rows() > 0 {
		s.half = Product{}
	}
	s.Strided = kernel.Strided{}
	s.Rows.Release()
	s.mu.Unlock()
}

// Shared is memory that all the tasks of one call use.
type Shared struct {
	mem.Buffer
	mu sync.Mutex
}

// A product may take two: one for each operand.
var shareds = make([]Shared, runtime.NumCPU()/8+3)

// TryTakeShared returns a buffer to Release, or nil. Its holder may wait for a pool's turn, so nobody may wait for it.
func TryTakeShared() *Shared {
	for i := range shareds {
		if shareds[i].mu.TryLock() {
			return &shareds[i]
		}
	}
	return nil
}

// Release gives s back.
func (s *Shared) Release() { s.mu.Unlock() }
