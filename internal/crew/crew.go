// Package crew is the threads behind a pool.Pool.
//
// A free crew is plain goroutines, and its caller works as worker 0. A bound
// crew has a CPU set or a priority, which a caller's thread must not be given:
// all its work runs on locked threads of its own, with a lead thread as worker 0.
package crew

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/gate"
	"github.com/packmul/packmul/internal/sched"
)

// ErrClosed is pool.ErrClosed.
var ErrClosed = errors.New("pool: closed")

// Config describes a crew.
type Config struct {
	Threads  int
	CPUs     []int // in the order to fill them; nil leaves affinity alone
	Pin      bool
	Priority sched.Priority
	Poll     time.Duration
	Paused   bool
	Limit    func() int // if set, bounds the threads of each call
}

// Crew runs parallel loops, one at a time.
type Crew struct {
	config Config
	bound  bool
	paused atomic.Bool
	ending atomic.Bool
	alive  sync.WaitGroup

	deniedCPUs, deniedPriority atomic.Bool

	helpers []*bell // workers 1 and up
	hosts   hosts

	_     linePad
	calls gate.Gate
	turn  sync.Mutex // held while job is in use
	_     linePad
	job   job
}

// linePad keeps fields that different threads write in different cache lines.
type linePad [64]byte

// New starts a crew.
func New(config Config) *Crew {
	c := &Crew{config: config, bound: config.CPUs != nil || config.Priority != sched.Normal}
	refreshProcs()
	c.paused.Store(config.Paused)
	c.job.shares = make([]share, config.Threads)
	c.job.finished = newBell(c.bound)
	c.hosts.init(c)
	for worker := 1; worker < config.Threads; worker++ {
		call := newBell(c.bound)
		c.helpers = append(c.helpers, call)
		c.start(worker, c.bound, func(t *Thread) { c.help(t, worker, call) })
	}
	return c
}

// Denied reports which settings the operating system refused.
func (c *Crew) Denied() (cpus, priority bool) { return c.deniedCPUs.Load(), c.deniedPriority.Load() }

// Threads returns how many threads a call may use now.
func (c *Crew) Threads() int {
	if c.config.Limit != nil {
		return max(1, min(c.config.Threads, c.config.Limit()))
	}
	return c.config.Threads
}

// Paused reports whether idle workers sleep at once.
func (c *Crew) Paused() bool { return c.paused.Load() }

// Pause makes idle workers sleep at once, until Resume or the next call.
func (c *Crew) Pause() { c.paused.Store(true) }

// Resume undoes Pause, and wakes the workers so that they poll for the next call.
func (c *Crew) Resume() {
	if c.paused.Load() && c.paused.Swap(false) {
		c.ringHelpers(c.Threads())
	}
}

func (c *Crew) ringHelpers(threads int) {
	for _, call := range c.helpers[:threads-1] {
		call.ring()
	}
}

// Close waits for the calls in flight, and ends the threads.
func (c *Crew) Close() {
	c.calls.Close(func() {
		c.ending.Store(true)
		c.ringHelpers(c.config.Threads)
		c.hosts.ringAll()
		c.alive.Wait()
	})
}

// enter admits a call. If it reports true, the caller must leave c.calls.
func (c *Crew) enter() bool {
	if !c.calls.Enter() {
		return false
	}
	c.Resume()
	return true
}

// For calls body for each i < n. See pool.Pool.For.
func (c *Crew) For(n int, body func(i, worker int)) error { return c.loop(n, c.config.Threads, body) }

// Compute is For with bodies that never block. A bound crew then wakes no more
// threads than can run at once, since each one costs two context switches.
func (c *Crew) Compute(n int, body func(i, worker int)) error {
	width := c.config.Threads
	if c.bound {
		width = min(width, int(procs.Load()), cmp.Or(len(c.config.CPUs), width))
	}
	return c.loop(n, width, body)
}

func (c *Crew) loop(n, width int, body func(i, worker int)) error {
	if !c.enter() {
		return ErrClosed
	}
	defer c.calls.Leave()
	switch {
	case n <= 0:
		return nil
	case c.bound:
		return c.loopBound(n, width, body)
	case n == 1 || c.Threads() == 1 || !c.turn.TryLock():
		return alone(n, body)
	}
	defer c.turn.Unlock()
	c.job.n, c.job.width, c.job.body = n, width, body
	return c.lead(nil)
}

func (c *Crew) loopBound(n, width int, body func(i, worker int)) error {
	t := currentThread()
	switch {
	case t == nil || !t.inBody:
		c.turn.Lock()
	case t.crew == c:
		return alone(n, body)
	case !c.turn.TryLock():
		return c.borrowInBody(func(*Thread) error { return alone(n, body) })
	}
	defer c.turn.Unlock()
	c.job.n, c.job.width, c.job.body = n, width, body
	if t != nil && t.crew == c {
		return c.lead(t)
	}
	return c.hosts.lead.run(leadJob, false)
}

func leadJob(t *Thread) error { return t.crew.lead(t) }

// Handle lets packmul's backends reach the crew of a pool.Pool, which embeds it.
type Handle struct{ crew *Crew }

// Handle returns the handle of c.
func (c *Crew) Handle() Handle { return Handle{c} }

func (h Handle) ownCrew() *Crew { return h.crew }

// Of returns the crew of a pool.
func Of(pool interface{ ownCrew() *Crew }) *Crew { return pool.ownCrew() }
