package transformer

import (
	"errors"

	"github.com/packmul/packmul/tensor"
)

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
}

// NewState returns a state that has no tokens, and keeps keys and values in a type.
func (m *Model) NewState(dtype tensor.DType) (*State, error) {
	s := &State{}
	for _, b := range m.stack {
		own, err := b.mixer.newMemory(dtype)
		if err != nil {
			return nil, err
		}
		s.memories = append(s.memories, own)
	}
	return s, nil
}

func (s *State) each(visit func(memory) error) (err error) {
	if s == nil {
		return nil
	}
	for _, m := range s.memories {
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

// Trim frees the room for further tokens, in a state that is kept for later.
func (s *State) Trim() error { return s.each(memory.trim) }

// Bytes returns the state's size. What forks share counts for each of them.
func (s *State) Bytes() (bytes int64) {
	s.visit(func(m memory) { bytes += m.bytes() })
	return bytes
}

// Close frees the state.
func (s *State) Close() { s.visit(memory.close) }

// A Cost returns the most bytes that a state of so many tokens holds, with or without DropPassed after each pass.
type Cost func(tokens int, dropsPassed bool) int64

// StateCost returns the cost of the states that NewState gives.
func (m *Model) StateCost(dtype tensor.DType) (Cost, error) {
	var costs []Cost
	for _, b := range m.stack {
		cost, err := b.mixer.memoryCost(dtype)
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
