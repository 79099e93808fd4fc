// Package offheap holds large, long-lived memory outside the Go heap: packed weights, and the blocks of caches.
package offheap

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/memory/mem"
)

// Memory of this size and more lives outside the Go heap: there it does not
// double the collector's goal, and Release returns it at once.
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
	return allocateOutside(n)
}

// IsOutside reports whether Allocate puts so many bytes outside the heap.
func IsOutside(bytes int64) bool { return bytes >= offHeapBytes }

func allocateOutside(n int) (Memory, error) {
	var memory Memory
	err := retryAfterCollecting(func() (err error) {
		memory, err = mem.Map(n)
		return err
	})
	if err != nil {
		return nil, err
	}
	offHeap.add(int64(n))
	return memory, nil
}

// Probe fails if n bytes, which the caller is about to take in pieces, are too many. Finding that out piece by
// piece would leave nothing for the Go runtime, which then ends the program.
func Probe(n int) error {
	const worthAsking = 16 << 20
	if n < worthAsking {
		return nil
	}
	return retryAfterCollecting(func() error { return mem.Probe(n) })
}

// retryAfterCollecting calls try. If that fails, it frees the layers that were dropped, and tries again while their cleanups run.
func retryAfterCollecting(try func() error) error {
	err := try()
	if err == nil || !offHeap.mayCollect() {
		return err
	}
	runtime.GC()
	for pause := time.Millisecond; pause < 256*time.Millisecond; pause *= 2 {
		time.Sleep(pause)
		err = try()
		if err == nil {
			return nil
		}
	}
	offHeap.noteFruitless()
	return err
}

// Release frees m.
func (m Memory) Release() {
	if len(m) >= offHeapBytes {
		m.unmap()
	}
}

func (m Memory) unmap() {
	mem.Unmap(m)
	offHeap.add(-int64(len(m)))
}

var blockBytes, fileBytes atomic.Int64

// CountFile records that so many more bytes of packed files are mapped.
func CountFile(change int) { fileBytes.Add(int64(change)) }

// Weights returns the bytes of all packed weights outside the heap, mapped files included.
func Weights() int64 { return Held() - blockBytes.Load() + fileBytes.Load() }

// Held returns the bytes that lie outside the heap.
func Held() int64 {
	offHeap.mu.Lock()
	defer offHeap.mu.Unlock()
	return offHeap.bytes
}

// A pacer runs the collector each time the off-heap bytes double. The runtime
// cannot see them, so dropped layers would otherwise pile up unnoticed.
type pacer struct {
	mu           sync.Mutex
	bytes, since int64
	fruitless    time.Time // when a collection last failed to free enough
}

var offHeap pacer

// mayCollect is false for a while after a fruitless collection, so that a program which is short of memory hears so quickly.
func (p *pacer) mayCollect() bool {
	const rest = 10 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes > 0 && time.Since(p.fruitless) > rest
}

func (p *pacer) noteFruitless() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fruitless = time.Now()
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
