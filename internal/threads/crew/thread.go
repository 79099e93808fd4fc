package crew

import (
	"maps"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/threads/sched"
	"github.com/packmul/packmul/internal/threads/waits"
)

// Thread is one of a crew's goroutines.
type Thread struct {
	// Local is for a backend's state on this thread. It is closed when the thread ends.
	Local interface{ Close() }

	crew      *Crew
	inBody    bool
	isServing bool // whether it runs a step of Serve
	goroutine waits.Goroutine
}

// lockedThreads finds crews' threads by their id. Writers copy the map, so readers need no lock.
var lockedThreads struct {
	sync.Mutex
	byID atomic.Pointer[map[int]*Thread]
}

// register records t under the calling thread's id, or forgets that id if t is nil.
func register(t *Thread) {
	if !sched.Supported {
		return
	}
	lockedThreads.Lock()
	defer lockedThreads.Unlock()
	byID := map[int]*Thread{}
	if old := lockedThreads.byID.Load(); old != nil {
		byID = maps.Clone(*old)
	}
	if t == nil {
		delete(byID, sched.ThreadID())
	} else {
		byID[sched.ThreadID()] = t
	}
	lockedThreads.byID.Store(&byID)
}

// currentThread returns the locked thread on which the caller runs, or nil.
func currentThread() *Thread {
	byID := lockedThreads.byID.Load()
	if byID == nil {
		return nil
	}
	// Without the lock, a new crew could take over this thread between the two steps.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return (*byID)[sched.ThreadID()]
}

// start runs life on a new goroutine, and returns once that is in its place.
func (c *Crew) start(worker int, locked bool, life func(*Thread)) {
	placed := make(chan struct{})
	c.alive.Add(1)
	go c.live(worker, locked, life, placed)
	<-placed
}

func (c *Crew) live(worker int, locked bool, life func(*Thread), placed chan struct{}) {
	defer c.alive.Done()
	t := &Thread{crew: c, goroutine: waits.Self()}
	if locked {
		// There is no unlock, so the thread ends with the goroutine and never runs another.
		runtime.LockOSThread()
		if sched.OnMainThread() {
			// This one cannot end, and its affinity is the process's. Hold it while another is found.
			c.start(worker, locked, life)
			runtime.UnlockOSThread()
			close(placed)
			return
		}
		c.place(worker)
		register(t)
		lockedAwake.Add(1)
		defer lockedAwake.Add(-1)
		defer register(nil)
	}
	close(placed)

	returned := false
	defer func() {
		if t.Local != nil {
			t.Local.Close()
		}
		if !returned { // a body called runtime.Goexit
			c.start(worker, locked, life)
		}
	}()
	life(t)
	returned = true
}

// place gives the calling thread a worker's CPUs and priority.
func (c *Crew) place(worker int) {
	if ids := c.config.CPUs; ids != nil {
		if c.config.Pin {
			ids = ids[worker%len(ids):][:1]
		}
		if sched.SetAffinity(ids) != nil {
			c.deniedCPUs.Store(true)
		}
	}
	if sched.SetPriority(c.config.Priority) != nil {
		c.deniedPriority.Store(true)
	}
}
