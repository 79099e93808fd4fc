package pool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/internal/threads/waits"
)

const queueDepth = 1024

var errQueueNotMade = errors.New("pool: this Queue was not made by a pool; use Pool.NewQueue")

// A Queue runs its steps in order, on the pool. Queues share neither order nor
// errors, and an idle one holds nothing, so it needs no closing.
type Queue struct {
	pool *Pool

	mu       sync.Mutex
	steps    []func() error // the first is running
	finished atomic.Uint64  // steps that have run or been skipped
	drainer  atomic.Uint64  // the goroutine that runs them
	err      error          // not yet reported; while it is set, steps is empty
	progress chan struct{}  // closed when a step finishes, if anyone waits
}

// NewQueue returns an empty queue.
func (p *Pool) NewQueue() *Queue { return &Queue{pool: p} }

// Async queues step and returns. It waits only while the queue holds 1024
// steps. If it returns an error, ctx's or [ErrClosed], step was not queued.
// A step that adds to its own queue when that is full gets an error that names the cycle.
//
// Once a step has failed or panicked, the rest are skipped until Synchronize reports it.
func (q *Queue) Async(ctx context.Context, step func() error) error {
	if q == nil || q.pool == nil {
		return errQueueNotMade
	}
	if !q.pool.isMade() {
		return crew.ErrNotMade
	}
	if step == nil {
		return errors.New("pool: Async was given a nil step")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.steps) >= queueDepth {
		if err := q.waitFor(ctx, q.finished.Load()+1); err != nil {
			return err
		}
	}
	if !q.pool.steps.Enter() {
		return ErrClosed
	}
	if q.err != nil {
		q.pool.steps.Leave()
		return nil
	}
	q.pool.Resume()
	q.steps = append(q.steps, step)
	if len(q.steps) == 1 {
		go q.drain(step)
	}
	return nil
}

// Synchronize waits for the steps queued so far, and returns the first error
// since the last one that it reported. If ctx ends first, it returns ctx's
// error, and the steps and their error stay for a later call. If those steps wait
// for the caller, as when a step calls it on its own queue, the error names the cycle.
func (q *Queue) Synchronize(ctx context.Context) error {
	if q == nil || q.pool == nil {
		return errQueueNotMade
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.waitFor(ctx, q.finished.Load()+uint64(len(q.steps))); err != nil {
		return err
	}
	err := q.err
	q.err = nil
	return err
}

// waitFor releases the lock until so many steps have finished, ctx ends, or the wait closes a cycle.
func (q *Queue) waitFor(ctx context.Context, target uint64) (err error) {
	if q.finished.Load() >= target {
		return nil
	}
	var declared *waits.Wait
	var cycle chan error
	grace := time.NewTimer(waits.Grace)
	defer grace.Stop()
	for err == nil && q.finished.Load() < target {
		if q.progress == nil {
			q.progress = make(chan struct{})
		}
		progress := q.progress
		q.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			err = ctx.Err()
		case err = <-cycle:
		case <-grace.C:
			declared = waits.Declare(waits.Refusable, "a queue's steps", func() []waits.Goroutine { return q.runners(target) })
			cycle = declared.Cycle
		}
		q.mu.Lock()
	}
	if declared != nil {
		declared.End()
	}
	return err
}

// runners lists the goroutine that has yet to finish so many steps, if there is one.
func (q *Queue) runners(target uint64) []waits.Goroutine {
	drainer := waits.Goroutine(q.drainer.Load())
	if q.finished.Load() >= target {
		return nil
	}
	return []waits.Goroutine{drainer}
}

func (q *Queue) drain(step func() error) {
	q.drainer.Store(uint64(waits.Self()))
	defer func() {
		if step != nil {
			q.finish(crew.ErrGoexit)
		}
	}()
	for step != nil {
		step = q.finish(q.pool.crew.Step(step))
	}
}

// finish records the running step's result, and returns the next step or nil.
func (q *Queue) finish(err error) func() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	done := 1
	if err != nil {
		q.err, done = err, len(q.steps)
	}
	clear(q.steps[:done])
	q.steps = q.steps[done:]
	q.finished.Add(uint64(done))
	for range done {
		q.pool.steps.Leave()
	}
	if q.progress != nil {
		close(q.progress)
		q.progress = nil
	}
	if len(q.steps) == 0 {
		q.steps = nil
		return nil
	}
	return q.steps[0]
}
