package crew

// Lend runs task on a locked thread in worker 0's place, one at a time, for a
// library that brings threads of its own. OpenMP makes a team for each thread
// that enters it, so only two ever do with more than one thread: the lead, and
// the host of the first queue.
func (c *Crew) Lend(task func(*Thread) error) error {
	call, err := c.Begin()
	if err != nil {
		return err
	}
	defer call.End()
	t := currentThread()
	own := t != nil && t.crew == c
	switch {
	case own && t.inBody:
		return task(t)
	case !c.bound:
		c.hosts.cTurn.Lock()
		defer c.hosts.cTurn.Unlock()
	case c.turn.try() || c.awaitTurn(t, nil) == granted:
		defer c.turn.giveBack()
	default:
		return c.detour(task, false)
	}
	if own && c.hosts.isFirstSpare(t) {
		return task(t)
	}
	if c.hosts.lead == nil {
		c.hosts.lead = newHost(c)
		c.hosts.callingC.Store(true)
	}
	return c.hosts.lead.run(task, hostCall{crowded: int64(call.threads) >= procs.Load()})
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
