package pool

import (
	"context"
	"errors"
	"sync"

	"github.com/packmul/packmul/internal/crew"
)

const queueDepth = 1024

// A Queue runs its steps in order, on the pool. Queues share neither order nor
// errors, and an idle one holds nothing, so it needs no closing.
type Queue struct {
	pool *Pool

	mu       sync.Mutex
	steps    []func() error // the first is running
	finished uint64         // steps that have run or been skipped
	err      error          // not yet reported; while it is set, steps is empty
	progress chan struct{}  // closed when a step finishes, if anyone waits
}

// NewQueue returns an empty queue.
func (p *Pool) NewQueue() *Queue { return &Queue{pool: p} }

// Async queues step and returns. It waits only while the queue holds 1024
// steps. If it returns an error, ctx's or [ErrClosed], step was not queued.
// A step that adds to its own queue when that is full waits until ctx ends.
//
// Once a step has failed or panicked, the rest are skipped until Synchronize reports it.
func (q *Queue) Async(ctx context.Context, step func() error) error {
	if step == nil {
		return errors.New("pool: Async was given a nil step")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.steps) >= queueDepth {
		if err := q.wait(ctx); err != nil {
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
// error, and the steps and their error stay for a later call. A step must not
// call it on its own queue.
func (q *Queue) Synchronize(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for target := q.finished + uint64(len(q.steps)); q.finished < target; {
		if err := q.wait(ctx); err != nil {
			return err
		}
	}
	err := q.err
	q.err = nil
	return err
}

// wait releases the lock until a step finishes or ctx ends.
func (q *Queue) wait(ctx context.Context) error {
	if q.progress == nil {
		q.progress = make(chan struct{})
	}
	progress := q.progress
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case <-progress:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *Queue) drain(step func() error) {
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
	q.finished += uint64(done)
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
