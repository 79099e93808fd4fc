package crew

// Lend runs task on a locked thread while the crew's CPUs are its alone, for a
// library that brings threads of its own. OpenMP makes a team for each thread
// that enters it, so only two ever do with more than one thread: the lead, and
// the host of the first queue.
func (c *Crew) Lend(task func(*Thread) error) error {
	if !c.enter() {
		return ErrClosed
	}
	defer c.calls.Leave()
	t := currentThread()
	own := t != nil && t.crew == c
	turn := &c.turn
	if !c.bound {
		turn = &c.hosts.cTurn
	}
	switch {
	case t == nil || !t.inBody:
		turn.Lock()
	case own:
		return task(t)
	case !turn.TryLock():
		return c.borrowInBody(task)
	}
	defer turn.Unlock()
	if own && c.hosts.isFirstSpare(t) {
		return task(t)
	}
	if c.hosts.lead == nil {
		c.hosts.lead = newHost(c)
		c.hosts.callingC.Store(true)
	}
	return c.hosts.lead.run(task, int64(c.Threads()) >= procs.Load())
}

// borrowInBody serves a body of another crew, which must not wait for this
// one's turn: the turn's holder may be waiting for that crew.
func (c *Crew) borrowInBody(task func(*Thread) error) error {
	return c.hosts.borrow(func(t *Thread) error {
		t.inBody = true
		defer func() { t.inBody = false }()
		return task(t)
	})
}

// Team returns how many threads a library may use on t, and the CPU for each if they are pinned.
func (t *Thread) Team() (threads int, pins []int) {
	if t.inBody {
		return 1, nil
	}
	if t.crew.config.Pin {
		pins = t.crew.config.CPUs
	}
	return t.crew.Threads(), pins
}
