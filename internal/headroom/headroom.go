// Package headroom says how much more memory this process may take, and shares that among its models.
package headroom

import (
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/pbnjay/memory"

	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/internal/threads/topology"
)

// limit returns the least of the cgroup's limit, GOMEMLIMIT and the machine's memory.
func limit(root fs.FS) int64 {
	least := debug.SetMemoryLimit(-1)
	for _, bytes := range []int64{topology.MemoryLimit(root), int64(min(memory.TotalMemory(), math.MaxInt64))} {
		if bytes > 0 {
			least = min(least, bytes)
		}
	}
	return least
}

// heapBytes returns what the Go heap will come to between two collections.
func heapBytes() int64 {
	goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(goal)
	const programBytes = 32 << 20 // its code, its stacks, and a pass's scratch
	return programBytes + int64(min(goal[0].Value.Uint64(), 2*goal[1].Value.Uint64()))
}

var claims struct {
	sync.Mutex
	bytes int64
}

// A Claim is memory that a model has been promised.
type Claim struct{ Bytes int64 }

// Take claims what choose returns for the bytes that are neither used nor claimed, which may be negative.
func Take(choose func(free int64) int64) *Claim {
	claims.Lock()
	defer claims.Unlock()
	free := limit(os.DirFS("/")) - heapBytes() - offheap.Weights() - claims.bytes
	claim := &Claim{choose(free)}
	claims.bytes += claim.Bytes
	return claim
}

// Release gives a claim back. It may be nil, and releasing it again does nothing.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	claims.Lock()
	defer claims.Unlock()
	claims.bytes -= c.Bytes
	c.Bytes = 0
}

// IsOffHeap reports whether packed weights of a size lie outside the Go heap.
func IsOffHeap(bytes int64) bool { return offheap.IsOutside(bytes) }
