package grammar

import (
	"context"
	"math"

	"github.com/packmul/packmul/models/internal/budget"
)

// A Recognizer reads a text that a matcher has taken, by one part of that matcher's rule. So it needs no budget.
type Recognizer struct {
	machine *machine
	state   state
}

// NewRecognizer returns one at the start of a text.
func NewRecognizer(r Rule) *Recognizer {
	m := newMachine(budget.Of(context.Background(), math.MaxInt, math.MaxInt))
	return &Recognizer{m, m.start(r)}
}

// Add moves on by a byte, and reports whether the rule allows it.
func (r *Recognizer) Add(b byte) bool {
	if r.machine.held > maxMachineBytes {
		r.machine, r.state = r.machine.afresh(r.state)
	}
	r.state = r.machine.after(r.state, b)
	return r.state != stuck
}

// IsWhole reports whether the text so far is one of the rule's.
func (r *Recognizer) IsWhole() bool { return r.machine.states[r.state].mayEnd }

// accepts reports whether a whole text is one of a rule's.
func accepts(r Rule, text string) bool {
	reader := NewRecognizer(r)
	for i := range len(text) {
		if !reader.Add(text[i]) {
			return false
		}
	}
	return reader.IsWhole()
}
