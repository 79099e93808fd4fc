package crew

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/threads/waits"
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
	timer  *time.Timer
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

// A party is goroutines that run the user's code for a waiter.
type party interface{ awaited() []waits.Goroutine }

// awaitUser returns when ready is true. If that takes long, it declares the wait.
func (b *bell) awaitUser(ready func() bool, p patience, what string, on party) {
	var declared *waits.Wait
	declare := func() {
		if declared == nil {
			declared = waits.Declare(waits.Fixed, what, on.awaited)
		}
	}
	for !ready() {
		b.await(ready, p, declare)
	}
	if declared != nil {
		declared.End()
	}
}

// sleep waits for the bell, and calls whenLong, if there is one, once the wait has outlasted its grace.
func (b *bell) sleep(whenLong func()) {
	if whenLong != nil {
		if b.timer == nil {
			b.timer = time.NewTimer(waits.Grace)
		}
		b.timer.Reset(waits.Grace)
		select {
		case <-b.wake:
			b.timer.Stop()
			return
		case <-b.timer.C:
			whenLong()
		}
	}
	<-b.wake
}

// await returns when ready is true or the bell has rung, so the caller checks again.
func (b *bell) await(ready func() bool, p patience, whenLong func()) {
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
	b.sleep(whenLong)
	// Go runs a goroutine that was just woken ahead of all others, so two locked
	// threads that keep waking each other could hold a slot for ever.
	b.sleeps++
	if b.sleeps%sleepsPerYield == 0 {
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
