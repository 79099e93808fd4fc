package crew

import "cmp"

// A Call is the right to run loops on a crew, which Close waits for. So work of several loops is done whole.
type Call struct {
	crew    *Crew
	threads int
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
	return Call{c, c.Threads()}, nil
}

// End ends the call.
func (call Call) End() { call.crew.calls.Leave() }

// Threads returns how many threads the call may use.
func (call Call) Threads() int { return call.threads }

// For calls body for each i < n. See pool.Pool.For.
func (c *Crew) For(n int, body func(i, worker int)) error {
	call, err := c.Begin()
	if err != nil {
		return err
	}
	defer call.End()
	return c.run(loop{n: n, width: call.threads, body: body, mayWait: true})
}

// Compute is For with bodies that never wait. A bound crew then wakes no more
// threads than can run at once, since each one costs two context switches.
func (call Call) Compute(n int, body func(i, worker int)) error {
	c, width := call.crew, call.threads
	if c.bound {
		width = min(width, int(procs.Load()), cmp.Or(len(c.config.CPUs), width))
	}
	return c.run(loop{n: n, width: width, body: body})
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
	case l.n == 1 || l.width == 1 || !c.turn.computing.TryLock():
		return l.alone()
	}
	defer c.turn.computing.Unlock()
	c.job.loop = l
	return c.lead(nil)
}

func (c *Crew) runBound(l loop) error {
	t := currentThread()
	own := t != nil && t.crew == c
	if own && t.inBody {
		return l.alone()
	}
	if !c.takeTurn(t, l.mayWait) {
		return c.detour(func(*Thread) error { return l.alone() }, l.mayWait)
	}
	defer c.turn.giveBack(l.mayWait)
	c.job.loop = l
	if own {
		return c.lead(t)
	}
	return c.hosts.lead.run(leadJob, hostCall{mayWait: l.mayWait})
}

func leadJob(t *Thread) error { return t.crew.lead(t) }
