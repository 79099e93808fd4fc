// Package crew is the threads behind a pool.Pool.
//
// A free crew is plain goroutines, and its caller works as worker 0. A bound
// crew has a CPU set or a priority, which a caller's thread must not be given:
// all its work runs on locked threads of its own, with a lead thread as worker 0.
package crew

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/internal/threads/sched"
)

// ErrClosed is pool.ErrClosed.
var ErrClosed = errors.New("pool: closed")

// ErrNotMade is the error of a pool.Pool's zero value.
var ErrNotMade = errors.New("pool: this Pool was not made by pool.New; use pool.New or pool.Default")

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

// Crew runs parallel loops, several at once.
type Crew struct {
	config Config
	bound  bool
	paused atomic.Bool
	ending atomic.Bool
	alive  sync.WaitGroup

	deniedCPUs, deniedPriority atomic.Bool

	helpers  []*helper
	sleepers []atomic.Uint64 // a bit for each worker
	hosts    hosts

	_     linePad
	calls gate.Gate
	turn  turn
	_     linePad
	board board
}

// linePad keeps fields that different threads write in different cache lines.
type linePad [64]byte

// New starts a crew.
func New(config Config) *Crew {
	c := &Crew{config: config, bound: config.CPUs != nil || config.Priority != sched.Normal}
	refreshProcs()
	c.paused.Store(config.Paused)
	c.sleepers = make([]atomic.Uint64, (config.Threads+63)/64)
	c.board.bound = c.bound
	c.turn.held = make(chan struct{}, 1)
	c.hosts.init(c)
	for worker := 1; worker < config.Threads; worker++ {
		h := &helper{call: newBell(c.bound)}
		c.helpers = append(c.helpers, h)
		c.start(worker, c.bound, func(t *Thread) { c.help(t, worker, h) })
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
		c.wake(c.Threads(), c.config.Threads)
	}
}

// Close waits for the calls in flight, and ends the threads.
func (c *Crew) Close() {
	c.calls.Close(func() {
		c.ending.Store(true)
		c.wake(c.config.Threads, c.config.Threads)
		c.hosts.ringAll()
		c.alive.Wait()
	})
}

// Handle lets packmul's backends reach the crew of a pool.Pool, which embeds it.
type Handle struct{ crew *Crew }

// Handle returns the handle of c.
func (c *Crew) Handle() Handle { return Handle{c} }

func (h Handle) ownCrew() *Crew { return h.crew }

// Of returns the crew of a pool, which is nil if New did not make the pool.
func Of(pool interface{ ownCrew() *Crew }) *Crew { return pool.ownCrew() }
