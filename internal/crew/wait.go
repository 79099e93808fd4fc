package crew

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// shortPoll bounds spinning for a thread that is already at work.
	shortPoll = 100 * time.Microsecond
	// RealtimePoll bounds all spinning under SCHED_FIFO, which shuts other threads out.
	RealtimePoll = 50 * time.Microsecond

	// A spinning goroutine lets others run this often. A locked thread pays two
	// context switches for that, so it does so rarely, and counts instead.
	yieldEvery       = 10 * time.Microsecond
	lockedYieldEvery = 2 * time.Millisecond

	looksPerClockRead = 32
	sleepsPerYield    = 32
)

// A spinning goroutine holds one of the runtime's GOMAXPROCS slots. Locked
// threads count themselves, so that they spin only while nobody needs theirs.
var lockedAwake, procs atomic.Int64

func refreshProcs() { procs.Store(int64(runtime.GOMAXPROCS(0))) }

// A reason is what a goroutine waits for.
type reason uint8

const (
	forJob     reason = iota // a helper, for the next loop
	forHelpers               // worker 0, for the last items of its loop
	forTask                  // a host, for a caller
	forHost                  // a caller, for its task's end
)

// patience is how long to spin before sleeping.
type patience struct {
	poll   time.Duration
	spare  int64 // slots that locked threads must leave for the one that is waited for
	paused *atomic.Bool
}

func (c *Crew) patience(waiting reason) patience {
	p := patience{poll: c.config.Poll, paused: &c.paused}
	if waiting == forHelpers || waiting == forHost {
		p.poll = min(p.poll, shortPoll)
	}
	if waiting == forTask || waiting == forHost {
		p.spare = 1
	}
	return p
}

// A bell lets one goroutine sleep until another has news for it.
type bell struct {
	asleep atomic.Bool
	wake   chan struct{}
	sleeps uint
	locked bool // whether the sleeper counts in lockedAwake
	_      linePad
}

func newBell(locked bool) *bell { return &bell{wake: make(chan struct{}, 1), locked: locked} }

// ring wakes the sleeper, if there is one. Publish the news first.
func (b *bell) ring() {
	if b.asleep.Load() && b.asleep.Swap(false) {
		b.count(1)
		b.wake <- struct{}{}
	}
}

func (b *bell) count(change int64) {
	if b.locked {
		lockedAwake.Add(change)
	}
}

// await returns when ready is true or the bell has rung, so the caller checks again.
func (b *bell) await(ready func() bool, p patience) {
	if b.spin(ready, p) {
		return
	}
	refreshProcs()
	b.count(-1)
	b.asleep.Store(true)
	if ready() && b.asleep.Swap(false) {
		b.count(1)
		return
	}
	<-b.wake
	// Go runs a goroutine that was just woken ahead of all others, so two locked
	// threads that keep waking each other could hold a slot for ever.
	if b.sleeps++; b.sleeps%sleepsPerYield == 0 {
		runtime.Gosched()
	}
}

func (b *bell) spin(ready func() bool, p patience) bool {
	interval := yieldEvery
	if b.locked {
		interval = lockedYieldEvery
	}
	var start time.Duration
	nextYield := interval
	for p.poll > 0 && !p.paused.Load() && procs.Load() > 1 && lockedAwake.Load()+p.spare <= procs.Load() {
		for range looksPerClockRead {
			if ready() {
				return true
			}
		}
		now := time.Since(processStart)
		if start == 0 {
			start = now
		}
		if now-start >= p.poll {
			break
		}
		if now-start >= nextYield {
			runtime.Gosched()
			nextYield = now - start + interval
		}
	}
	return false
}

var processStart = time.Now()
