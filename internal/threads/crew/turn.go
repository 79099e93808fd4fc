package crew

import (
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/threads/waits"
)

// A turn is the right to use a crew's job. Waiting for a holder that only computes
// is always safe. A bound crew's For runs bodies that may wait for anything, so it
// holds a lock of its own, on which a wait can be given up.
type turn struct {
	computing sync.Mutex
	loop      chan struct{}
	looping   atomic.Bool
	leader    atomic.Uint64 // worker 0's goroutine, while looping
}

// takeTurn reports false if the caller must not wait for the loop that holds a bound crew.
func (c *Crew) takeTurn(caller *Thread, mayWait bool) bool {
	t := &c.turn
	if !mayWait {
		t.computing.Lock()
		if !t.looping.Load() {
			return true
		}
		t.computing.Unlock()
	}
	select {
	case t.loop <- struct{}{}:
	default:
		// A body of another crew may well be part of that loop, and finding out takes a millisecond.
		if caller != nil && caller.inBody || !waits.Acquire(t.loop, "a pool's turn", c.workers) {
			return false
		}
	}
	t.computing.Lock()
	if mayWait {
		t.looping.Store(true)
		t.computing.Unlock()
	} else {
		<-t.loop
	}
	return true
}

func (t *turn) giveBack(mayWait bool) {
	if !mayWait {
		t.computing.Unlock()
		return
	}
	t.leader.Store(0)
	t.looping.Store(false)
	<-t.loop
}

// workers lists the goroutines of the loop that holds a bound crew.
func (c *Crew) workers() []waits.Goroutine {
	return append(c.awaited(), waits.Goroutine(c.turn.leader.Load()))
}

// awaited lists the goroutines that worker 0 waits for.
func (c *Crew) awaited() (ids []waits.Goroutine) {
	for _, h := range c.helpers {
		ids = append(ids, waits.Goroutine(h.goroutine.Load()))
	}
	return ids
}

// detour runs task on a spare thread of the crew, beside the loop that holds its turn.
func (c *Crew) detour(task func(*Thread) error, mayWait bool) error {
	return c.hosts.borrow(func(t *Thread) error {
		t.inBody = true
		defer func() { t.inBody = false }()
		return task(t)
	}, hostCall{mayWait: mayWait})
}
