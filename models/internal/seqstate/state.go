// Package seqstate holds what a model remembers of a sequence, which can be forked, rewound and asked its size.
package seqstate

import (
	"errors"

	"github.com/packmul/packmul/tensor"
)

// MaxPassTokens bounds the tokens that one pass adds to a state, and with them the pass's memory.
const MaxPassTokens = 512

// MaxTentative is the most tokens of a state that may be tentative at once, within its Cost.
const MaxTentative = 24

// A Part says what one mixer keeps. It is nil for one that keeps nothing of its own.
type Part interface {
	newMemory(dtype tensor.DType) (memory, error)
	cost(dtype tensor.DType) (Cost, error)
}

// A memory is what one mixer keeps of one sequence.
type memory interface {
	fork() (memory, error)
	// restorable returns the most tokens, up to a length, to which it can go back. That may be 0.
	restorable(length int) int
	rewind(length int) error
	dropPassed() error
	trim() error
	bytes() int64
	close()
}

// A State is what a model remembers of one sequence's tokens. A nil *State is an empty one that cannot grow.
type State struct {
	// IsLong says that its text is past the model's LongAfter, or will be. Set it only while there are no tokens.
	IsLong bool

	memories []memory // by block; nil for a mixer that keeps nothing of its own
	length   int
	trimmed  chan struct{} // is closed when a Trim ends; nil: there is none to wait for
}

// New returns a state that has no tokens, and keeps keys and values in a type.
func New(parts []Part, dtype tensor.DType) (s *State, err error) {
	s = &State{memories: make([]memory, len(parts))}
	for i, part := range parts {
		if part == nil {
			continue
		}
		s.memories[i], err = part.newMemory(dtype)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Settle counts the tokens that a pass has added to each part.
func (s *State) Settle(added int) { s.length += added }

// Undo takes them out again. If it cannot, it closes the state, which then fails by itself in the next pass.
func (s *State) Undo() {
	if s.rewindMemories(s.length) != nil {
		s.Close()
	}
}

func (s *State) each(visit func(memory) error) error {
	if s == nil {
		return nil
	}
	s.awaitTrim()
	return eachOf(s.memories, visit)
}

func eachOf(memories []memory, visit func(memory) error) (err error) {
	for _, m := range memories {
		if m != nil {
			err = errors.Join(err, visit(m))
		}
	}
	return err
}

func (s *State) visit(look func(memory)) {
	_ = s.each(func(m memory) error { // so there is no error
		look(m)
		return nil
	})
}

// Len returns the number of tokens.
func (s *State) Len() int {
	if s == nil {
		return 0
	}
	return s.length
}

// Restorable returns the most tokens, up to a length, to which the state can go back.
// It can always go back to a tentative token.
func (s *State) Restorable(length int) int {
	length = min(length, s.Len())
	for before := -1; length != before; {
		before = length
		s.visit(func(m memory) { length = m.restorable(length) })
	}
	return length
}

// Rewind keeps at most so many tokens, which must be restorable.
func (s *State) Rewind(length int) error {
	if length >= s.Len() {
		return nil
	}
	return s.rewindMemories(length)
}

func (s *State) rewindMemories(length int) error {
	s.length = length
	return s.each(func(m memory) error { return m.rewind(length) })
}

// Fork returns a state with the first so many tokens, which must be restorable. The two share memory where they can.
func (s *State) Fork(length int) (*State, error) {
	s.awaitTrim()
	fork := &State{IsLong: s.IsLong, memories: make([]memory, len(s.memories)), length: s.length}
	var err error
	for i := 0; i < len(s.memories) && err == nil; i++ {
		if s.memories[i] != nil {
			fork.memories[i], err = s.memories[i].fork()
		}
	}
	if err == nil {
		err = fork.Rewind(length)
	}
	if err != nil {
		fork.Close()
		return nil, err
	}
	return fork, nil
}

// DropPassed frees what later tokens will not need. The state may then be unable to go back.
func (s *State) DropPassed() error { return s.each(memory.dropPassed) }

// Trim frees the room for further tokens, in a state that is kept for later. That takes milliseconds, so it returns at
// once, and the methods that need the state's memory wait for it.
func (s *State) Trim() {
	s.awaitTrim()
	trimmed := make(chan struct{})
	s.trimmed = trimmed
	go func() {
		defer close(trimmed)
		_ = eachOf(s.memories, memory.trim) // a memory that fails keeps its room
	}()
}

// IsTrimming reports whether the other methods may have to wait.
func (s *State) IsTrimming() bool {
	select {
	case <-s.trimmed:
		s.trimmed = nil
	default:
	}
	return s.trimmed != nil
}

func (s *State) awaitTrim() {
	if s.trimmed != nil {
		<-s.trimmed
		s.trimmed = nil
	}
}

// Bytes returns the state's size. What forks share counts for each of them.
func (s *State) Bytes() (bytes int64) {
	s.visit(func(m memory) { bytes += m.bytes() })
	return bytes
}

// Close frees the state.
func (s *State) Close() { s.visit(memory.close) }

// A Cost returns the most bytes that a state of so many tokens holds, with or without DropPassed after each pass.
type Cost func(tokens int, dropsPassed bool) int64

// CostOf returns the cost of the states that New gives.
func CostOf(parts []Part, dtype tensor.DType) (Cost, error) {
	var costs []Cost
	for _, part := range parts {
		if part == nil {
			continue
		}
		cost, err := part.cost(dtype)
		if err != nil {
			return nil, err
		}
		costs = append(costs, cost)
	}
	return func(tokens int, dropsPassed bool) (bytes int64) {
		for _, cost := range costs {
			bytes += cost(tokens, dropsPassed)
		}
		return bytes
	}, nil
}
