package crew

import (
	"math/bits"
	"sync/atomic"
)

// A helper is one of the workers from 1 up.
type helper struct {
	call      *bell
	goroutine atomic.Uint64
}

// help is the life of a helper.
func (c *Crew) help(t *Thread, worker int, h *helper) {
	h.goroutine.Store(uint64(t.goroutine))
	t.inBody = true
	wanted := func() bool {
		j, _ := c.board.next(worker, 0)
		return j != nil || c.ending.Load()
	}
	for !c.ending.Load() {
		j, seat := c.board.next(worker, 0)
		switch {
		case j == nil:
			c.idle(worker, h, wanted)
		case j.sit(seat):
			c.assist(t, j, seat, worker)
		}
	}
}

// idle spins, and then sleeps until the helper is recruited.
func (c *Crew) idle(worker int, h *helper, wanted func() bool) {
	if h.call.spin(wanted, c.patience(forJob)) {
		return
	}
	sleepers, bit := &c.sleepers[worker/64], uint64(1)<<(worker%64)
	sleepers.Or(bit)
	h.call.await(func() bool { return sleepers.Load()&bit == 0 || wanted() }, patience{}, nil)
	sleepers.And(^bit)
}

// recruit wakes a few sleepers for a job. Each that joins it does the
// same, so the time that it takes to wake them all is logarithmic.
func (c *Crew) recruit(j *job) {
	const fanOut = 2
	if j.hasWork() {
		c.wake(c.board.helpersFor(j), fanOut)
	}
}

// wake wakes up to so many sleepers among the first workers.
func (c *Crew) wake(workers, most int) {
	for word := 0; word*64 < workers; word++ {
		among := uint64(1)<<min(64, workers-word*64) - 1
		for asleep := c.sleepers[word].Load() & among; asleep != 0; asleep &= asleep - 1 {
			place := bits.TrailingZeros64(asleep)
			if c.sleepers[word].And(^(1<<place))&(1<<place) == 0 {
				continue
			}
			c.helpers[word*64+place-1].call.ring()
			most--
			if most == 0 {
				return
			}
		}
	}
}
