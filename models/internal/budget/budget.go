// Package budget bounds the work and the memory that one request's template and schemas may take.
package budget

import (
	"context"
	"errors"
)

// A step is about 30 ns of work. So a request has about 0.2 s.
const (
	RequestSteps = 6_000_000
	RequestBytes = 32 << 20

	stepsPerLook = 1 << 12 // at the context
)

// These are the errors of a budget that is spent.
var (
	ErrSteps = errors.New("the request's template and schemas are past the limit on their work")
	ErrBytes = errors.New("the request's template and schemas are past the limit on their memory")
)

// A Budget is what is left. Once it has failed it stays so. It is for one goroutine at a time.
type Budget struct {
	ctx          context.Context
	steps, bytes int
	nextLook     int
	err          error
}

// New returns a request's budget, which also ends with its context.
func New(ctx context.Context) *Budget { return Of(ctx, RequestSteps, RequestBytes) }

// Of returns a budget of another size.
func Of(ctx context.Context, steps, bytes int) *Budget {
	return &Budget{ctx: ctx, steps: steps, bytes: bytes, nextLook: steps}
}

// Spend pays for some steps, and reports whether the work may go on.
func (b *Budget) Spend(steps int) bool {
	b.steps -= steps
	return b.steps >= b.nextLook && b.err == nil || b.look()
}

func (b *Budget) look() bool {
	switch {
	case b.err != nil:
	case b.steps < 0:
		b.err = ErrSteps
	default:
		b.err = b.ctx.Err()
		b.nextLook = max(0, b.steps-stepsPerLook)
	}
	return b.err == nil
}

// Allocate pays for so many things of a size before they are made, and reports whether they may be.
func (b *Budget) Allocate(count, size int) bool {
	switch {
	case b.err != nil:
	case size > 0 && count > b.bytes/size:
		b.err = ErrBytes
	default:
		b.bytes -= count * size
	}
	return b.err == nil
}

// Lend adds to the budget. The function that it returns takes back what has not been spent of that.
func (b *Budget) Lend(steps, bytes int) (takeBack func()) {
	ownSteps, ownBytes := b.steps, b.bytes
	b.steps += steps
	b.bytes += bytes
	b.nextLook = b.steps
	return func() {
		b.steps = min(b.steps, ownSteps)
		b.bytes = min(b.bytes, ownBytes)
	}
}

// Left returns what may still be spent.
func (b *Budget) Left() (steps, bytes int) { return max(b.steps, 0), b.bytes }

// Err returns ErrSteps, ErrBytes, the context's error or nil.
func (b *Budget) Err() error { return b.err }
