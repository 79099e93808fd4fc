package crew

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
)

// A loop is what a caller asks for.
type loop struct {
	n       int
	width   int // the most workers that it may have
	body    func(i, worker int)
	mayWait bool // whether the body is the user's
}

// A job is one parallel loop. Helpers join it while it is open, and worker 0
// waits only for those that did: one that is slow to wake holds nobody up, and
// cannot stray into the next job.
type job struct {
	state atomic.Uint64 // a jobState
	loop
	shares []share
	err    atomic.Pointer[error]
	_      linePad

	finished *bell
}

// jobState packs a job's serial number, how many workers it is open to, and how many helpers are in it.
type jobState uint64

const (
	widthShift  = 16
	serialShift = 32
	countMask   = 1<<widthShift - 1
)

func (s jobState) serial() uint64 { return uint64(s >> serialShift) }
func (s jobState) width() int     { return int(s >> widthShift & countMask) }
func (s jobState) joined() int    { return int(s & countMask) }

func (j *job) load() jobState { return jobState(j.state.Load()) }

// A share is the run of items that one worker starts with. Taking its own run
// in order keeps a worker on adjacent memory, and on the same memory in every
// call. When it is through, it takes from the others.
type share struct {
	next atomic.Int64
	end  int64
	_    linePad
}

// work runs items until none is left.
func (j *job) work(worker, width int) {
	returned := false
	defer func() {
		if !returned {
			err := failure(recover())
			j.err.CompareAndSwap(nil, &err)
		}
	}()
	for turn := range width {
		s := &j.shares[(worker+turn)%width]
		for s.next.Load() < s.end {
			if i := s.next.Add(1) - 1; i < s.end {
				j.body(int(i), worker)
			}
		}
	}
	returned = true
}

// lead runs c.job as worker 0. t is nil on a caller's own goroutine.
func (c *Crew) lead(t *Thread) (err error) {
	j := &c.job
	width := min(j.n, j.width)
	each, extra := j.n/width, j.n%width
	for w := range width {
		j.shares[w].next.Store(int64(w*each + min(w, extra)))
		j.shares[w].end = int64((w+1)*each + min(w+1, extra))
	}
	j.state.Store((j.load().serial()+1)<<serialShift | uint64(width)<<widthShift)
	c.ringHelpers(width)

	defer func() {
		j.state.And(^uint64(countMask << widthShift))
		empty := func() bool { return j.load().joined() == 0 }
		if j.mayWait {
			j.finished.awaitUser(empty, c.patience(forHelpers), "the bodies of its For", c)
		}
		for !empty() {
			j.finished.await(empty, c.patience(forHelpers), nil)
		}
		j.body = nil
		if failed := j.err.Load(); failed != nil {
			err = *failed
			j.err.Store(nil)
		}
	}()
	if t != nil {
		if j.mayWait {
			c.turn.leader.Store(uint64(t.goroutine))
		}
		t.inBody = true
		defer func() { t.inBody = false }()
	}
	j.work(0, width)
	return nil
}

type helper struct {
	call      *bell
	goroutine atomic.Uint64
}

// help is the life of a helper.
func (c *Crew) help(t *Thread, worker int, h *helper) {
	h.goroutine.Store(uint64(t.goroutine))
	t.inBody = true
	j := &c.job
	var served uint64
	wanted := func(s jobState) bool { return s.serial() != served && worker < s.width() }
	for !c.ending.Load() {
		state := j.load()
		if !wanted(state) {
			h.call.await(func() bool { return wanted(j.load()) || c.ending.Load() }, c.patience(forJob), nil)
		} else if j.state.CompareAndSwap(uint64(state), uint64(state)+1) {
			served = state.serial()
			j.assist(worker, state.width())
		}
	}
}

func (j *job) assist(worker, width int) {
	defer func() {
		if jobState(j.state.Add(^uint64(0))).joined() == 0 {
			j.finished.ring()
		}
	}()
	j.work(worker, width)
}

// alone runs a whole loop on the calling goroutine.
func (l loop) alone() (err error) {
	defer Catch(&err)
	for i := range l.n {
		l.body(i, 0)
	}
	return nil
}

// Catch is deferred to turn a panic into an error that holds its stack.
func Catch(err *error) {
	if value := recover(); value != nil {
		*err = failure(value)
	}
}

// ErrGoexit is the error of a body or step that ended its goroutine.
var ErrGoexit = errors.New("pool: runtime.Goexit was called")

// failure describes why a function did not return, given what recover found.
func failure(recovered any) error {
	switch value := recovered.(type) {
	case nil:
		return fmt.Errorf("%w\n\n%s", ErrGoexit, debug.Stack())
	case error:
		return fmt.Errorf("pool: panic: %w\n\n%s", value, debug.Stack())
	default:
		return fmt.Errorf("pool: panic: %v\n\n%s", value, debug.Stack())
	}
}
