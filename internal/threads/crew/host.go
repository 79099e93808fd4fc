package crew

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/threads/waits"
)

// A host is a locked thread in worker 0's place, which runs tasks for one caller at a time.
type host struct {
	crew          *Crew
	posted, done  *bell
	busy, crowded atomic.Bool
	task          func(*Thread) error
	err           error
	thread        atomic.Pointer[Thread]
}

func newHost(c *Crew) *host {
	h := &host{crew: c, posted: newBell(true), done: newBell(false)}
	c.start(0, true, h.serve)
	return h
}

func (h *host) serve(t *Thread) {
	h.thread.Store(t)
	called := func() bool { return h.busy.Load() || h.crew.ending.Load() }
	for !h.crew.ending.Load() {
		if h.busy.Load() {
			h.perform(t)
		} else {
			h.posted.await(called, h.patience(forTask), nil)
		}
	}
}

// perform writes to h only at the end, since the caller is spinning on its cache line.
func (h *host) perform(t *Thread) {
	err := ErrGoexit // unless the task returns or panics
	defer func() {
		h.task, h.err = nil, err
		h.busy.Store(false)
		h.done.ring()
	}()
	defer Catch(&err)
	err = h.task(t)
}

// A hostCall says how to wait for a task.
type hostCall struct {
	crowded bool // the task fills every CPU with threads of its own, so neither side spins
	mayWait bool // the task runs the user's code
}

// run hands task to the host, and waits.
func (h *host) run(task func(*Thread) error, call hostCall) error {
	h.task = task
	if h.crowded.Load() != call.crowded {
		h.crowded.Store(call.crowded)
	}
	h.busy.Store(true)
	h.posted.ring()
	idle := func() bool { return !h.busy.Load() }
	if call.mayWait {
		h.done.awaitUser(idle, h.patience(forHost), "its step or For on a pool's thread", h)
	}
	for !idle() {
		h.done.await(idle, h.patience(forHost), nil)
	}
	return h.err
}

func (h *host) awaited() []waits.Goroutine {
	if t := h.thread.Load(); t != nil {
		return []waits.Goroutine{t.goroutine}
	}
	return nil
}

func (h *host) patience(waiting reason) patience {
	if h.crowded.Load() {
		return patience{}
	}
	return h.crew.patience(waiting)
}

// maxSteps is how many queues' steps a bound crew runs at once, unless they wait for further ones.
const maxSteps = 8

// hosts are a crew's hosts. Steps may block, so they never use the lead.
type hosts struct {
	crew      *Crew
	lead      *host // for callers' loops and C calls; a free crew starts it at its first C call
	stepSlots chan struct{}
	callingC  atomic.Bool
	cTurn     sync.Mutex // a free crew's turn for C calls, which the bodies of its loops may make

	mu     sync.Mutex
	spares []*host
	lent   []bool
}

func (hs *hosts) init(c *Crew) {
	hs.crew = c
	if c.bound {
		hs.lead = newHost(c)
		hs.stepSlots = make(chan struct{}, maxSteps)
	}
}

func (hs *hosts) ringAll() {
	for _, h := range append(hs.spares, hs.lead) {
		if h != nil {
			h.posted.ring()
		}
	}
}

// take lends the first idle spare among the first limit, starting it if need be. It returns -1 if all are lent.
func (hs *hosts) take(limit int) (int, *host) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	i := slices.Index(hs.lent, false)
	if i < 0 {
		i = len(hs.spares)
	}
	if i >= limit {
		return -1, nil
	}
	if i == len(hs.spares) {
		hs.spares, hs.lent = append(hs.spares, newHost(hs.crew)), append(hs.lent, false)
	}
	hs.lent[i] = true
	return i, hs.spares[i]
}

func (hs *hosts) giveBack(i int) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.lent[i] = false
}

// borrow runs task on a spare host.
func (hs *hosts) borrow(task func(*Thread) error, call hostCall) error {
	i, h := hs.take(math.MaxInt)
	defer hs.giveBack(i)
	return h.run(task, call)
}

func (hs *hosts) awaited() (ids []waits.Goroutine) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, h := range hs.spares {
		ids = append(ids, h.awaited()...)
	}
	return ids
}

// takeSlot reports false if the steps that hold the slots are waiting for the caller's.
func (hs *hosts) takeSlot() bool {
	select {
	case hs.stepSlots <- struct{}{}:
		return true
	default:
		return waits.Acquire(hs.stepSlots, "a thread for its step", hs.awaited)
	}
}

func (hs *hosts) isFirstSpare(t *Thread) bool {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return len(hs.spares) > 0 && hs.spares[0].thread.Load() == t
}

// Step runs a queue's step where the calls that it makes need no hand-off.
func (c *Crew) Step(step func() error) (err error) {
	task := func(*Thread) error { return step() }
	if c.bound {
		if c.hosts.takeSlot() {
			defer func() { <-c.hosts.stepSlots }()
		}
		return c.hosts.borrow(task, hostCall{mayWait: true})
	}
	if c.hosts.callingC.Load() {
		if i, h := c.hosts.take(1); h != nil {
			defer c.hosts.giveBack(i)
			return h.run(task, hostCall{mayWait: true})
		}
	}
	defer Catch(&err)
	return step()
}

// Serve is Step for code on which steps and bodies may be waiting. It takes no slot, and never waits behind a For.
func (c *Crew) Serve(step func() error) (err error) {
	call, err := c.Begin()
	if err != nil {
		return err
	}
	defer call.End()
	if !c.bound {
		defer Catch(&err)
		return step()
	}
	return c.hosts.borrow(func(t *Thread) error {
		t.isServing = true
		defer func() { t.isServing = false }()
		return step()
	}, hostCall{mayWait: true})
}
