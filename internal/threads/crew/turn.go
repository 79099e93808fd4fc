package crew

import (
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/threads/waits"
)

// A turn is the right to worker 0's CPU in a bound crew. A caller that waits for it has
// opened its loop already, so the crew's threads may well finish that first.
type turn struct {
	held    chan struct{}
	looping atomic.Bool   // whether its holder runs the user's bodies, which may wait for anything
	leader  atomic.Uint64 // worker 0's goroutine, while looping
	job     *job          // the holder's, if it is open
	loop    loop          // or else what it will open
}

// An outcome is how a wait for the turn ended.
type outcome uint8

const (
	granted  outcome = iota
	needless         // other threads have claimed all of the job
	refused          // the holder may be waiting for the caller
)

func (c *Crew) runBound(l loop) error {
	t := currentThread()
	own := t != nil && t.crew == c
	if own && t.inBody {
		return c.runHere(l, t)
	}
	var j *job
	if !c.turn.try() {
		j = c.open(l, true)
		switch c.awaitTurn(t, j) {
		case needless:
			return c.close(j, t)
		case refused:
			return c.runBeside(l, j)
		case granted:
		}
	}
	defer c.turn.giveBack()
	c.turn.job, c.turn.loop = j, l
	if l.mayWait {
		c.turn.looping.Store(true)
	}
	if own {
		return leadTurn(t)
	}
	return c.hosts.lead.run(leadTurn, hostCall{mayWait: l.mayWait})
}

func (c *Crew) runBeside(l loop, j *job) error {
	return c.detour(func(spare *Thread) error {
		if j == nil {
			return c.runHere(l, spare)
		}
		return c.lead(j, spare, nil)
	}, l.mayWait)
}

// leadTurn runs the loop of the turn's holder.
func leadTurn(t *Thread) error {
	c := t.crew
	j, l := c.turn.job, c.turn.loop
	if l.mayWait {
		c.turn.leader.Store(uint64(t.goroutine))
	}
	t.inBody = true
	defer func() { t.inBody = false }()
	if j == nil && l.n > 1 {
		j = c.open(l, false)
	}
	if j == nil {
		return c.runHere(l, t)
	}
	return c.lead(j, t, &timeSlice{board: &c.board})
}

// serveAnother gives a time slice to a waiting caller's job.
func (c *Crew) serveAnother(t *Thread, own *job) {
	j, seat := c.board.next(0, own.place)
	if j == nil || !j.sit(seat) {
		return
	}
	if j.mayWait { // it has become another loop's meanwhile
		j.leave(seat)
		c.recruit(j)
		return
	}
	c.assist(t, j, seat, 0)
}

// takeFirstSeat waits for the thread that has it, which only computes. It reports false if the work ran out first.
func (c *Crew) takeFirstSeat(j *job) bool {
	ready := func() bool { return j.groups[0].free.Load()&1 != 0 || !j.hasWork() }
	for j.hasWork() {
		if j.sit(0) {
			return true
		}
		j.bells[1].await(ready, c.patience(forHelpers), nil)
	}
	return false
}

func (t *turn) try() bool {
	select {
	case t.held <- struct{}{}:
		return true
	default:
		return false
	}
}

func (t *turn) giveBack() {
	t.job, t.loop = nil, loop{}
	if t.looping.Load() {
		t.leader.Store(0)
		t.looping.Store(false)
	}
	<-t.held
}

// awaitTurn waits for the turn, or until the caller's job, if it has one, needs it no more.
func (c *Crew) awaitTurn(caller *Thread, j *job) outcome {
	var drained chan struct{}
	var cycle chan error
	var grace *time.Timer
	if j == nil {
		grace = time.NewTimer(waits.Grace)
	} else {
		drained, grace = j.drained, j.timer
		grace.Reset(waits.Grace)
	}
	const longestPause = 64 * waits.Grace
	pause := waits.Grace
	var declared *waits.Wait
	defer func() {
		grace.Stop()
		if declared != nil {
			declared.End()
		}
	}()
	for j == nil || j.hasWork() {
		// A body of another crew may well be part of the holder's loop, and finding out takes a millisecond.
		// The holder's bodies may be waiting for a serving thread, in a way that no declared wait shows.
		if caller != nil && (caller.inBody || caller.isServing) && c.turn.looping.Load() {
			return refused
		}
		select {
		case c.turn.held <- struct{}{}:
			return granted
		case <-cycle:
			return refused
		case <-drained:
		case <-grace.C:
			if c.turn.looping.Load() {
				declared = waits.Declare(waits.Avoidable, "a pool's turn", c.workers)
				cycle = declared.Cycle
			} else {
				// Each look takes a processor from the threads that compute.
				pause = min(4*pause, longestPause)
				grace.Reset(pause)
			}
		}
	}
	return needless
}

// workers lists the goroutines that the turn's holder may be waiting for.
func (c *Crew) workers() []waits.Goroutine {
	ids := []waits.Goroutine{waits.Goroutine(c.turn.leader.Load())}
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
