package fallback

import (
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/threads/crew"
)

// scratch is the memory of one running task.
type scratch struct {
	mu                                 sync.Mutex
	courtesy                           crew.Courtesy
	workspace                          *kernel.Workspace
	xMemory, sumsMemory, widenedMemory mem.Buffer
	tileMemory                         [blockRows / kernel.MaxRows]tile
	_                                  [128]byte // keeps neighbours in different cache lines
}

// scratches bounds scratch memory, however many goroutines call. A task waits
// for nothing while it holds one, so waiting for one cannot deadlock.
var scratches = make([]scratch, 2*runtime.NumCPU()+2)

// takeScratch prefers the one that this worker had last, which is in its cache.
func takeScratch(worker int) *scratch {
	s := &scratches[worker%len(scratches)]
	if !s.mu.TryLock() {
		s = takeAnyScratch()
	}
	if s.workspace == nil {
		s.workspace = kernel.NewWorkspace()
	}
	return s
}

func takeAnyScratch() *scratch {
	first := rand.IntN(len(scratches))
	for i := range scratches {
		if s := &scratches[(first+i)%len(scratches)]; s.mu.TryLock() {
			return s
		}
	}
	scratches[first].mu.Lock()
	return &scratches[first]
}

func (s *scratch) release() {
	s.workspace.Release()
	s.mu.Unlock()
}

// An inputBuffer holds a whole call's converted x.
type inputBuffer struct {
	mu     sync.Mutex
	memory mem.Buffer
}

var inputBuffers = make([]inputBuffer, runtime.NumCPU()/8+2)

// tryTakeInputBuffer returns a locked buffer or nil. Its holder may wait for a pool's turn, so nobody may wait for it.
func tryTakeInputBuffer() *inputBuffer {
	for i := range inputBuffers {
		if inputBuffers[i].mu.TryLock() {
			return &inputBuffers[i]
		}
	}
	return nil
}
