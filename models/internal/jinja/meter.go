package jinja

import (
	"errors"

	"github.com/packmul/packmul/models/internal/budget"
)

const (
	// maxTextBytes bounds any one string.
	maxTextBytes = 64 << 20

	// itemBytes is what a list's item, a variable or a span takes, with room to grow.
	itemBytes = 96
	// bytesPerStep is how much text can be searched or copied in the time of one step.
	bytesPerStep = 16

	maxDepth = 1000
)

// A meter ends a run that loops or grows.
type meter struct {
	work  *budget.Budget
	depth int
	line  int // that is running
}

func (b *meter) fail(format string, args ...any) { fail(b.line, format, args...) }

// refuse ends a run at something that Jinja has and this interpreter lacks.
func (b *meter) refuse(format string, args ...any) { b.fail(format+" is not supported", args...) }

func (b *meter) spend(steps int) {
	if !b.work.Spend(steps) {
		b.failToPay()
	}
}

func (b *meter) failToPay() {
	switch err := b.work.Err(); {
	case errors.Is(err, budget.ErrSteps):
		b.fail("the template takes too many steps, as if it would run without end")
	case errors.Is(err, budget.ErrBytes):
		b.failToGrow()
	default:
		panic(&Error{Line: b.line, Reason: err.Error(), cause: err})
	}
}

// scan pays for reading a text.
func (b *meter) scan(text string) { b.spend(1 + len(text)/bytesPerStep) }

// allocate pays for so many things of a size, before they are made.
func (b *meter) allocate(count, size int) {
	b.work.Allocate(count, size)
	b.spend(1)
}

func (b *meter) failToGrow() {
	b.fail("the template takes too much memory, as if it would grow without end")
}

// descend is called on the way into anything that nests, and ascend on the way out.
func (b *meter) descend() {
	b.depth++
	if b.depth > maxDepth {
		b.fail("the template nests too deeply, as if it would call itself without end")
	}
	b.spend(1)
}

func (b *meter) ascend() { b.depth-- }
