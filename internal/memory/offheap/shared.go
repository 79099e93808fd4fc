package offheap

import (
	"runtime"
	"sync/atomic"

	"github.com/packmul/packmul/internal/memory/mem"
)

// Shared is a block of a cache or a state, which forks share. Only its sole holder may write to it.
// If its holders are dropped with no Release, the collector frees it.
type Shared struct {
	Bytes   []byte
	holders atomic.Int64
	cleanup runtime.Cleanup
}

// Blocks come and go by the thousand, so even small ones stay outside the heap, where they would hold twice their size.
const offHeapBlockBytes = 32 << 10

// AllocateShared is Allocate for a block, which then has one holder.
func AllocateShared(n int) (*Shared, error) {
	if n < offHeapBlockBytes {
		return (&Shared{Bytes: mem.Aligned(n)}).Share(), nil
	}
	memory, err := allocateOutside(n)
	if err != nil {
		return nil, err
	}
	blockBytes.Add(int64(n))
	s := &Shared{Bytes: memory}
	s.cleanup = runtime.AddCleanup(s, freeBlock, memory)
	return s.Share(), nil
}

func freeBlock(memory Memory) {
	memory.unmap()
	blockBytes.Add(-int64(len(memory)))
}

// Floats returns the block as float32 values.
func (s *Shared) Floats() []float32 { return mem.Slice[float32](mem.Start(s.Bytes), len(s.Bytes)/4) }

// Share adds a holder.
func (s *Shared) Share() *Shared {
	s.holders.Add(1)
	return s
}

// IsShared reports whether there are several holders.
func (s *Shared) IsShared() bool { return s.holders.Load() > 1 }

// Release takes a holder away, and frees the block after the last.
func (s *Shared) Release() {
	if s.holders.Add(-1) == 0 && len(s.Bytes) >= offHeapBlockBytes {
		s.cleanup.Stop()
		freeBlock(s.Bytes)
		runtime.KeepAlive(s) // or the cleanup could have been queued already
	}
}
