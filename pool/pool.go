// Package pool keeps worker threads alive across calls, and lets their owner
// decide where they run. docs/pools.md is the guide.
package pool

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/internal/threads/sched"
	"github.com/packmul/packmul/internal/threads/topology"
)

// ErrClosed is returned by calls on a pool that has been closed.
var ErrClosed = crew.ErrClosed

// Priority is the scheduling policy of a pool's threads, on Linux.
type Priority uint8

// The priorities. Those above Normal need CAP_SYS_NICE or an rtprio limit.
const (
	Normal   Priority = iota // as the process
	Low                      // SCHED_BATCH
	Medium                   // SCHED_FIFO 40
	High                     // SCHED_FIFO 80
	Realtime                 // SCHED_FIFO 90
)

// String returns the priority's name in lower case.
func (p Priority) String() string {
	if p > Realtime {
		return fmt.Sprintf("Priority(%d)", uint8(p))
	}
	return [...]string{"normal", "low", "medium", "high", "realtime"}[p]
}

// Options configures a pool. The zero value is a good start.
type Options struct {
	Threads  int           // 0: one per core in CPUs, within GOMAXPROCS and the container's quota; at most 4096
	CPUs     cpus.Set      // empty: any allowed CPU that is not reserved
	Pin      bool          // one CPU for each thread; otherwise threads float within CPUs
	Reserve  bool          // keep later pools off these cores until Close
	Poll     time.Duration // how long an idle worker spins before it sleeps; 0: 500 µs; negative: no spinning
	Priority Priority      // Medium and above poll for at most 50 µs
	Paused   bool          // start as after Pause
}

const (
	maxThreads = 4096
	// defaultPoll outlasts the work that a model does between two layers.
	defaultPoll = 500 * time.Microsecond
)

type handle = crew.Handle

// Pool is a set of worker threads. Any number of goroutines may use it at once.
type Pool struct {
	handle
	crew     *crew.Crew
	options  Options
	grant    topology.Grant
	steps    gate.Gate
	isShared bool
}

// New starts a pool, which holds its threads and reservation until Close.
//
// The error is [cpus.ErrExhausted] if reservations leave too few cores. A
// placement or priority that the operating system denies is no error:
// [Pool.Options] shows what is in effect.
func New(opts Options) (*Pool, error) {
	if opts.Threads < 0 || opts.Threads > maxThreads {
		return nil, fmt.Errorf("pool: %d threads; want 1 to %d, or 0 for one per core", opts.Threads, maxThreads)
	}
	if opts.Priority > Realtime {
		return nil, fmt.Errorf("pool: unknown %v", opts.Priority)
	}
	request := topology.Request{
		CPUs: opts.CPUs.List(), Threads: opts.Threads, MaxProcs: min(topology.ProcessorLimit(), maxThreads), Reserve: opts.Reserve,
	}
	if opts.Reserve || opts.Pin {
		request.Near = topology.CurrentCPU(os.DirFS("/"))
	}
	grant, err := topology.Shared().Place(request)
	if err != nil {
		return nil, fmt.Errorf("pool: %w", err)
	}

	config := crew.Config{Threads: grant.Threads, Paused: opts.Paused, Poll: cmp.Or(opts.Poll, defaultPoll)}
	if sched.Supported {
		config.Pin, config.Priority = opts.Pin, sched.Priority(opts.Priority)
		if len(request.CPUs) > 0 || opts.Pin || opts.Reserve || grant.Narrowed {
			config.CPUs = topology.Spread(grant.Cores)
		}
	}
	if config.Priority.IsRealtime() {
		config.Poll = min(config.Poll, crew.RealtimePoll)
	}
	p := start(config)
	p.grant, p.options.Reserve = grant, opts.Reserve
	return p, nil
}

// start makes the pool, and records what came into effect.
func start(config crew.Config) *Pool {
	c := crew.New(config)
	p := &Pool{handle: c.Handle(), crew: c, options: Options{CPUs: cpus.Allowed(), Poll: config.Poll}}
	deniedCPUs, deniedPriority := c.Denied()
	if config.CPUs != nil && !deniedCPUs {
		p.options.CPUs, p.options.Pin = cpus.Of(config.CPUs...), config.Pin
	}
	if !deniedPriority {
		p.options.Priority = Priority(config.Priority)
	}
	return p
}

// Default returns the shared pool, which starts on first use. It uses no more
// threads than there are unreserved cores, but at least one, and follows GOMAXPROCS. Pause and Close do
// nothing to it.
func Default() *Pool { return defaultPool() }

var defaultPool = sync.OnceValue(func() *Pool {
	// There is a worker for each core, and those past the limit sleep.
	limit := func() int { return min(topology.Shared().FreeCores(), topology.ProcessorLimit()) }
	p := start(crew.Config{Threads: min(len(topology.Host().Cores), maxThreads), Poll: defaultPoll, Limit: limit})
	p.isShared = true
	return p
})

// Options returns the options in effect, with Threads, CPUs and Poll filled in.
// The default pool's Threads and CPUs change with GOMAXPROCS, and as reservations come and go.
func (p *Pool) Options() Options {
	if !p.isMade() {
		return Options{}
	}
	opts := p.options
	opts.Threads, opts.Paused = p.crew.Threads(), p.crew.Paused()
	if p.isShared {
		if free := topology.Shared().FreeCPUs(); len(free) > 0 {
			opts.CPUs = cpus.Of(free...)
		}
	}
	return opts
}

// For calls body for each i < n, in parallel, and returns when all have
// returned. worker is below Threads, and unique within this call only.
//
// Several loops can be open at once, and the pool's threads share themselves among them. The caller
// works on its own loop, unless the pool has a CPU set or a priority: then it waits. Loops and steps
// nest in any way. A panic comes back as an error with its stack, and may leave other items undone.
func (p *Pool) For(n int, body func(i, worker int)) error {
	if !p.isMade() {
		return crew.ErrNotMade
	}
	return p.crew.For(n, body)
}

// Run calls step, and returns its error. If the pool has a CPU set or a priority, step runs on one of the pool's
// threads, so the calls that it makes on the pool need no hand-off.
//
// Neither step nor those calls wait for the pool's queues or for the bodies of its loops. So a goroutine that serves
// others, as a model's does, should use the pool through Run: its callers may then be steps and bodies themselves.
func (p *Pool) Run(step func() error) error {
	if !p.isMade() {
		return crew.ErrNotMade
	}
	return p.crew.Serve(step)
}

func (p *Pool) isMade() bool { return p != nil && p.crew != nil }

// Pause puts idle workers to sleep at once. Work in progress goes on, and new work resumes the pool.
func (p *Pool) Pause() {
	if p.isMade() && !p.isShared {
		p.crew.Pause()
	}
}

// Resume wakes a paused pool's workers, so that they are polling when work comes.
func (p *Pool) Resume() {
	if p.isMade() {
		p.crew.Resume()
	}
}

// Close finishes the queued steps and the calls in flight, ends the threads,
// and gives back reserved cores. Closing again does nothing. It must not be
// called from one of the pool's own bodies or steps.
func (p *Pool) Close() error {
	if !p.isMade() {
		return crew.ErrNotMade
	}
	if !p.isShared {
		p.steps.Close(func() {
			p.crew.Close()
			topology.Shared().Release(p.grant)
		})
	}
	return nil
}
