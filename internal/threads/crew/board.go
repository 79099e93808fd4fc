package crew

import (
	"math"
	"math/bits"
	"sync/atomic"
)

// A board has a crew's open loops. Its jobs are made at first need, and reused.
type board struct {
	used  atomic.Uint64 // a bit for each job that a caller has
	_     linePad
	bound bool
	jobs  [64]atomic.Pointer[job]
}

// open posts a loop, and wakes helpers for it. It returns nil if the board is full.
func (c *Crew) open(l loop, isWaiting bool) *job {
	for used := c.board.used.Load(); used != math.MaxUint64; used = c.board.used.Load() {
		index := bits.TrailingZeros64(^used)
		if !c.board.used.CompareAndSwap(used, used|1<<index) {
			continue
		}
		j := c.board.jobs[index].Load()
		if j == nil {
			j = newJob(1<<index, c.config.Threads)
			c.board.jobs[index].Store(j)
		}
		j.open(l, isWaiting)
		c.recruit(j)
		return j
	}
	return nil
}

// close ends a job that has nothing left to claim. t is the caller's locked thread, or nil.
func (c *Crew) close(j *job, t *Thread) error {
	err := j.close(t, c.patience(forHelpers))
	others := c.board.used.And(^j.place) &^ j.place
	if others != 0 && !c.bound {
		c.wake(c.Threads()+1-bits.OnesCount64(others), 1) // the caller's core is free
	}
	return err
}

// helpersFor returns how many of the crew's threads may join a job.
func (b *board) helpersFor(j *job) int {
	limits, used := j.limits(), b.used.Load()
	switch {
	case used == j.place:
		return limits.width // each seat's own thread is free, and the others would only get in their way
	case b.bound || limits.mayWait:
		return limits.threads
	}
	// Each caller has a core. A helper without one would hold an item while it waited.
	return limits.threads + 1 - bits.OnesCount64(used)
}

// next returns the earliest job that has work and a seat for a worker, or nil. The user's bodies are
// left to the helpers: one of them might wait for the very step that worker 0 is in the middle of.
func (b *board) next(worker int, except uint64) (earliest *job, seat int) {
	for used := b.used.Load() &^ except; used != 0; used &= used - 1 {
		j := b.jobs[bits.TrailingZeros64(used)].Load()
		switch {
		case j == nil, earliest != nil && earliest.due.Load() <= j.due.Load():
		case worker >= b.helpersFor(j), worker == 0 && j.limits().mayWait, !j.hasWork():
		default:
			free := j.find(worker, freeSeats)
			if free >= 0 {
				earliest, seat = j, free
			}
		}
	}
	return earliest, seat
}
