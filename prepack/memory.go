package prepack

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/memory/mem"
)

// Weights of this size and more live outside the Go heap: there they do not
// double the collector's goal, and Close returns them at once.
const offHeapBytes = 256 << 10

// Memory is bytes that know how they are released.
type Memory []byte

// Start returns the address of the first byte.
func (m Memory) Start() mem.Ptr { return mem.Start(m) }

// Allocate returns n zero bytes, aligned to a cache line. The caller must Release them.
func Allocate(n int) (Memory, error) {
	if n < offHeapBytes {
		return mem.Aligned(n), nil
	}
	memory, err := mem.Map(n)
	if err != nil && offHeap.holdsAny() {
		memory, err = mapAfterCollecting(n)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: no memory for %d bytes of packed weights or cache: %w", backend.ErrUnsupported, n, err)
	}
	offHeap.add(int64(n))
	return memory, nil
}

// mapAfterCollecting frees the layers that were dropped, and tries again while their cleanups run.
func mapAfterCollecting(n int) (memory []byte, err error) {
	runtime.GC()
	for pause := time.Millisecond; pause < 256*time.Millisecond; pause *= 2 {
		time.Sleep(pause)
		if memory, err = mem.Map(n); err == nil {
			break
		}
	}
	return memory, err
}

// Release frees m.
func (m Memory) Release() {
	if len(m) >= offHeapBytes {
		mem.Unmap(m)
		offHeap.add(-int64(len(m)))
	}
}

// A pacer runs the collector each time the off-heap bytes double. The runtime
// cannot see them, so dropped layers would otherwise pile up unnoticed.
type pacer struct {
	mu           sync.Mutex
	bytes, since int64
}

var offHeap pacer

func (p *pacer) holdsAny() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes > 0
}

func (p *pacer) add(change int64) {
	const slack = 256 << 20
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes += change
	p.since = min(p.since, p.bytes)
	if p.bytes-change > 2*p.since+slack {
		p.since = p.bytes
		go runtime.GC()
	}
}
