package decoder

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

const usualParallel = 16

// A scheduler runs all of a model's jobs, which join and leave between passes. Its goroutine runs only while there are some.
type scheduler struct {
	model              *Model
	rowPool, batchPool *pool.Pool
	alone              *pool.Pool // has only the thread that calls it, or else is rowPool
	parallel           int
	cacheType          tensor.DType
	running            sync.WaitGroup

	mu                  sync.Mutex
	arrived             []*job
	isRunning, isClosed bool
	totals              Info

	// The rest belongs to the goroutine, but for the budget's limits, which never change.
	budget          budget
	waiting, active []*job // each from the oldest
	pass            transformer.Pass
	batch           []*job
	sequences       []transformer.Sequence
	choosers        []chooser
	guesser         *guesser         // nil: no speculation
	afterPass       func(*scheduler) // lets a test look at the caches
}

func newScheduler(m *Model, opts Options) (*scheduler, error) {
	b, err := newBudget(m, opts)
	if err != nil {
		return nil, err
	}
	s := &scheduler{
		model: m, rowPool: opts.Pool, batchPool: opts.BatchPool, alone: cmp.Or(transformer.NewAlone(), opts.Pool), parallel: cmp.Or(opts.Parallel, usualParallel),
		cacheType: opts.CacheType, budget: b, pass: transformer.Pass{Model: m.weights},
	}
	if m.draft != nil || !opts.NoSpeculation && m.weights.KeepsBits() {
		s.guesser = newGuesser(s)
	}
	return s, nil
}

func (s *scheduler) submit(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrived = append(s.arrived, j)
	if !s.isRunning {
		s.isRunning = true
		s.running.Go(s.run)
	}
}

func (s *scheduler) close() {
	s.mu.Lock()
	s.isClosed = true
	s.mu.Unlock()
	s.running.Wait()
	s.budget.forgetAll()
	s.publish()
	if s.alone != s.rowPool {
		_ = s.alone.Close() // it cannot fail
	}
}

func (s *scheduler) run() {
	for s.collect() {
		s.extendRooms()
		s.admit()
		if len(s.active) > 0 {
			s.step()
		}
		if s.afterPass != nil {
			s.afterPass(s)
		}
	}
}

// collect takes in new jobs and ends those that nobody wants. It reports whether the goroutine goes on.
func (s *scheduler) collect() bool {
	s.mu.Lock()
	s.waiting, s.arrived = append(s.waiting, s.arrived...), nil
	isClosed := s.isClosed
	s.isRunning = len(s.waiting)+len(s.active) > 0
	goesOn := s.isRunning
	s.mu.Unlock()
	if !goesOn {
		return false
	}
	for _, j := range slices.Concat(s.active, s.waiting) {
		if isClosed {
			s.end(j, errClosed)
		} else if j.ctx.Err() != nil {
			s.end(j, j.ctx.Err())
		}
	}
	return true
}

func (s *scheduler) publish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals = Info{CacheBytes: s.budget.promised + s.budget.kept, Operations: s.pass.Operations, BytesRead: s.pass.BytesRead}
}

func without(jobs []*job, j *job) []*job {
	return slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
}

func (s *scheduler) end(j *job, err error) {
	s.active, s.waiting = without(s.active, j), without(s.waiting, j)
	s.budget.release(j)
	s.publish()
	j.finish(err)
}

// fail ends a job whose caches cannot be trusted.
func (s *scheduler) fail(j *job, err error) {
	j.closeCaches()
	s.end(j, fmt.Errorf("decoder: %w", err))
}

// roomFor returns all that a job with a limit can need, so that it never has to yield. One without gets a block at a time.
func roomFor(j *job) int {
	if j.maxTokens > 0 {
		return j.mostTokens
	}
	blocks := (len(j.tokens)+mostGuesses)/transformer.CacheBlock + 1
	return min(j.mostTokens, blocks*transformer.CacheBlock)
}

// extendRooms lets jobs grow, and frees what their windows have passed.
// If the budget is spent, the youngest goes back to waiting, and later reads its text again.
func (s *scheduler) extendRooms() {
	for i := 0; i < len(s.active); {
		j := s.active[i]
		if j.room == roomFor(j) || s.budget.promise(j, roomFor(j)) {
			i++
			continue
		}
		youngest := s.active[len(s.active)-1]
		s.active, s.waiting = without(s.active, youngest), slices.Insert(s.waiting, 0, youngest)
		s.budget.release(youngest)
	}
	s.budget.makeRoom()
	for _, j := range slices.Clone(s.active) {
		if !s.budget.drops(j.room) {
			continue
		}
		if err := j.dropPassed(s.budget.windows); err != nil {
			s.fail(j, err)
		}
	}
}

func (s *scheduler) admit() {
	for len(s.waiting) > 0 && len(s.active) < s.parallel && s.budget.promise(s.waiting[0], roomFor(s.waiting[0])) {
		j := s.waiting[0]
		s.waiting = slices.Delete(s.waiting, 0, 1)
		err := s.budget.reuse(j, s.active) // before making room, which might free its prefix
		s.budget.makeRoom()
		s.active = append(s.active, j)
		if err != nil {
			s.fail(j, err)
		}
	}
	s.publish()
}
