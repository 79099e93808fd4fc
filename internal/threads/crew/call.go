package crew

import (
	"cmp"
	"time"
)

// A Call is the right to run loops on a crew, which Close waits for. So work of several loops is done whole.
type Call struct {
	crew    *Crew
	threads int
	cost    float64
}

// Begin admits a call. Unless there is an error, the caller must End it.
func (c *Crew) Begin() (Call, error) {
	if c == nil {
		return Call{}, ErrNotMade
	}
	if !c.calls.Enter() {
		return Call{}, ErrClosed
	}
	c.Resume()
	return Call{crew: c, threads: c.Threads()}, nil
}

// End ends the call.
func (call Call) End() { call.crew.calls.Leave() }

// Threads returns how many threads the call may use.
func (call Call) Threads() int { return call.threads }

// Costing returns the call, with the multiply-adds that its next loops take. A loop that is far shorter than another goes first.
func (call Call) Costing(work float64) Call {
	call.cost = work
	return call
}

// For calls body for each i < n. See pool.Pool.For.
func (c *Crew) For(n int, body func(i, worker int)) error {
	call, err := c.Begin()
	if err != nil {
		return err
	}
	defer call.End()
	return c.run(loop{n: n, threads: call.threads, body: body, mayWait: true})
}

// Compute is For with bodies that never wait. A bound crew then wakes no more
// threads than can run at once, since each one costs two context switches.
func (call Call) Compute(n int, body func(i, worker int)) error {
	c, threads := call.crew, call.threads
	if c.bound {
		threads = min(threads, int(procs.Load()), cmp.Or(len(c.config.CPUs), threads))
	}
	return c.run(loop{n: n, threads: threads, body: body, cost: call.cost})
}

// Compute is a call of one loop.
func (c *Crew) Compute(n int, body func(i, worker int)) error {
	call, err := c.Begin()
	if err != nil {
		return err
	}
	defer call.End()
	return call.Compute(n, body)
}

func (c *Crew) run(l loop) error {
	switch {
	case l.n <= 0:
		return nil
	case c.bound:
		return c.runBound(l)
	}
	return c.runHere(l, nil)
}

// runHere runs a loop with the caller as its worker 0. t is the caller's locked thread, or nil.
func (c *Crew) runHere(l loop, t *Thread) error {
	for l.n-l.first > 1 && l.threads > 1 {
		j := c.open(l, false)
		if j != nil {
			return c.lead(j, t, nil)
		}
		// The board may have room after one item.
		one := l
		one.n = l.first + 1
		err := one.alone()
		if err != nil {
			return err
		}
		l.first++
	}
	return l.alone()
}

// lead sees a job through from its seat 0, and closes it. With turns, it also serves others meanwhile.
func (c *Crew) lead(j *job, t *Thread, turns *timeSlice) (err error) {
	defer func() { err = c.close(j, t) }()
	if !j.keepsFirstSeat() {
		if !c.takeFirstSeat(j) {
			return nil
		}
		defer j.leave(0)
	}
	j.work(0, turns)
	for turns != nil && j.hasWork() {
		c.serveAnother(t, j)
		turns.looked = time.Since(processStart)
		j.work(0, turns)
	}
	return nil
}
