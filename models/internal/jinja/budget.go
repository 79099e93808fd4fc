package jinja

import "context"

// A run may spend a fixed amount, which takes well under a second, and more in step with its input.
const (
	baseSteps, stepsPerValue, stepsPerByte = 3_000_000, 1_000, 8
	baseBytes, bytesPerValue, bytesPerByte = 64 << 20, 16 << 10, 64
	// maxTextBytes bounds any one string.
	maxTextBytes = 64 << 20

	// itemBytes is what a list's item, a variable or a span takes, with room to grow.
	itemBytes = 96
	// bytesPerStep is how much text can be searched or copied in the time of one step.
	bytesPerStep = 16

	maxDepth         = 1000
	stepsPerLookAtIt = 1 << 12 // at the context
)

// A budget ends a run that loops or grows.
type budget struct {
	ctx          context.Context
	steps, bytes int // that are left
	nextLook     int
	depth        int
	line         int // that is running
}

func newBudget(ctx context.Context, variables map[string]Value) budget {
	var size inputSize
	for _, value := range variables {
		size.add(value)
	}
	b := budget{
		ctx:   ctx,
		steps: baseSteps + stepsPerValue*size.values + stepsPerByte*size.bytes,
		bytes: baseBytes + bytesPerValue*size.values + bytesPerByte*size.bytes,
		line:  1,
	}
	b.nextLook = b.steps
	return b
}

type inputSize struct{ values, bytes int }

func (s *inputSize) add(value Value) {
	s.values++
	switch v := value.(type) {
	case *Text:
		s.bytes += len(v.String)
	case *List:
		for _, item := range v.items {
			s.add(item)
		}
	case *Dict:
		for i, key := range v.keys {
			s.add(key)
			s.add(v.values[i])
		}
	}
}

func (b *budget) fail(format string, args ...any) { fail(b.line, format, args...) }

// refuse ends a run at something that Jinja has and this interpreter lacks.
func (b *budget) refuse(format string, args ...any) { b.fail(format+" is not supported", args...) }

func (b *budget) spend(steps int) {
	b.steps -= steps
	if b.steps >= b.nextLook {
		return
	}
	if b.steps < 0 {
		b.fail("the template takes too many steps, as if it would run without end")
	}
	if err := b.ctx.Err(); err != nil {
		panic(&Error{Line: b.line, Reason: err.Error(), cause: err})
	}
	b.nextLook = max(0, b.steps-stepsPerLookAtIt)
}

// scan pays for reading a text.
func (b *budget) scan(text string) { b.spend(1 + len(text)/bytesPerStep) }

// allocate pays for so many things of a size, before they are made.
func (b *budget) allocate(count, size int) {
	if size > 0 && count > b.bytes/size {
		b.failToGrow()
	}
	b.bytes -= count * size
	b.spend(1)
}

func (b *budget) failToGrow() {
	b.fail("the template takes too much memory, as if it would grow without end")
}

// descend is called on the way into anything that nests, and ascend on the way out.
func (b *budget) descend() {
	b.depth++
	if b.depth > maxDepth {
		b.fail("the template nests too deeply, as if it would call itself without end")
	}
	b.spend(1)
}

func (b *budget) ascend() { b.depth-- }
