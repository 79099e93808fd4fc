// Package distance learns from the calls themselves how far ahead to prefetch weights that come from memory.
// The table of CPUs is only a start, since memory differs between machines, and with their neighbours.
package distance

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Of each period of calls, the first few are timed as they are, and the next with half or twice the distance.
	// The period is prime, so that each layer of a block gets its turn.
	period, usualCalls = 31, 8
	// A trial wins if it takes less than winningShare of the time of a like call.
	winningShare = 0.99
	// The distance moves once trials in one direction have won so many more than they have lost.
	decidingLead = 24
	// mostDoublings bounds it on either side of the table's.
	mostDoublings = 3
)

// A Learner serves one kind of tile. Its zero value is ready, and it is safe for concurrent use.
type Learner struct {
	calls     atomic.Uint64
	doublings atomic.Int64

	mu    sync.Mutex
	usual [usualCalls]timing
	leads [2]int // of the nearer trials, and of the further
}

// A Size tells like calls from others.
type Size struct{ Bytes, Rows int }

type timing struct {
	size Size
	took time.Duration
}

// A Call is one that is under way. Its zero value keeps the table's distance, and teaches nothing.
type Call struct {
	learner   *Learner // nil: it is not timed
	number    uint64
	doublings int
	start     time.Time
}

// Begin starts a call, which the caller must End.
func (l *Learner) Begin() Call {
	c := Call{number: l.calls.Add(1) - 1, doublings: int(l.doublings.Load())}
	if c.number%period == usualCalls {
		c.doublings += 2*c.direction() - 1
	}
	if c.number%period <= usualCalls {
		c.learner, c.start = l, time.Now()
	}
	return c
}

func (c *Call) direction() int { return int(c.number / period % 2) }

// Ahead returns the call's distance, given the table's.
func (c *Call) Ahead(bytes int) int {
	if c.doublings < 0 {
		return bytes >> -c.doublings
	}
	return bytes << c.doublings
}

// End learns from the call's time.
func (c *Call) End(size Size) {
	if c.learner != nil {
		c.learner.learn(c, timing{size, time.Since(c.start)})
	}
}

func (l *Learner) learn(c *Call, t timing) {
	if !l.mu.TryLock() { // calls that overlap say little
		return
	}
	defer l.mu.Unlock()
	if place := c.number % period; place < usualCalls {
		l.usual[place] = t
		return
	}
	for i := usualCalls - 1; i >= 0; i-- {
		if like := l.usual[i]; like.size == t.size {
			l.vote(c, float64(t.took) < winningShare*float64(like.took))
			return
		}
	}
}

func (l *Learner) vote(trial *Call, hasWon bool) {
	lead := &l.leads[trial.direction()]
	if !hasWon {
		*lead = max(*lead-1, 0)
		return
	}
	*lead++
	if *lead == decidingLead {
		l.leads = [2]int{}
		l.doublings.Store(int64(min(max(trial.doublings, -mostDoublings), mostDoublings)))
	}
}
