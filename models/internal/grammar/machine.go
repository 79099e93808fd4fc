package grammar

import (
	"slices"

	"github.com/packmul/packmul/models/internal/budget"
)

// A meter is a budget, and a count of the bytes that are held.
type meter struct {
	*budget.Budget
	held int
}

func (m *meter) hold(bytes int) bool {
	m.held += bytes
	return m.Allocate(1, bytes)
}

// A state numbers a set of stacks that fits some text.
type state int32

const (
	unknown state = iota // a move that has not been worked out, or for which the budget was too small
	stuck                // follows a byte that no stack takes
)

type stateInfo struct {
	*stacks
	moves *[256]state
	// A state with a long list of texts is also known as that list's way, and the state of all its other ways.
	list   *way
	others state
}

// A machine is a DFA whose states are made as they are reached. It remembers nothing that a spent budget has cut short.
type machine struct {
	graph
	states []stateInfo

	// These belong to the byte in hand.
	serial       uint32
	next         []way
	nextHasEmpty bool
}

// noMoves serves the states that have yet to learn one, and is never written.
var noMoves [256]state

func newMachine(work *budget.Budget) *machine {
	none := stateInfo{stacks: &stacks{}, moves: &noMoves}
	return &machine{graph: newGraph(meter{Budget: work}), states: []stateInfo{unknown: none, stuck: none}}
}

func (m *machine) start(r Rule) state { return m.stateOf(m.push(m.empty, r)) }

// afresh returns a machine that knows only one of this one's states.
func (m *machine) afresh(s state) (*machine, state) {
	fresh := newMachine(m.Budget)
	if s > stuck {
		s = fresh.stateOf(fresh.adopt(m.states[s].stacks, map[*stacks]*stacks{}))
	}
	fresh.held = 0 // what the state itself needs is no reason to start again
	return fresh, s
}

func (m *machine) stateOf(s *stacks) state {
	if s.state != unknown {
		return s.state
	}
	info := stateInfo{stacks: s, moves: &noMoves}
	// Beside free text a way may commit, so the ways cannot be followed apart.
	if at := slices.IndexFunc(s.ways, isLongList); at >= 0 && !slices.ContainsFunc(s.ways, isFreeText) {
		info.list = &s.ways[at]
	}
	s.state = state(len(m.states))
	m.states = append(m.states, info)
	return s.state
}

// stateOfWays may overwrite the ways.
func (m *machine) stateOfWays(ways []way, hasEmpty bool) state {
	s := m.setOf(ways, hasEmpty)
	switch {
	case m.Err() != nil:
		return unknown
	case len(ways) == 0 && !hasEmpty:
		return stuck
	}
	return m.stateOf(s)
}

// only returns the state of some of another's ways.
func (m *machine) only(s state, keeps func(way) bool) state {
	drops := func(w way) bool { return !keeps(w) }
	return m.stateOfWays(slices.DeleteFunc(slices.Clone(m.states[s].ways), drops), false)
}

// keep says that the byte in hand has been taken, and that these rules and then the rest follow it.
func (m *machine) keep(rest *stacks, rules ...Rule) {
	if len(rules) == 0 {
		if m.Spend(len(rest.ways)) {
			m.next = append(m.next, rest.ways...)
			m.nextHasEmpty = m.nextHasEmpty || rest.hasEmpty
		}
		return
	}
	rest = m.push(rest, rules[1:]...)
	if s, isSequence := rules[0].(*sequence); isSequence { // so that a mask sees what comes first
		m.keep(rest, s.parts...)
	} else {
		m.next = append(m.next, m.wayOf(rules[0], rest))
	}
}

func (m *machine) feed(b byte, s *stacks) {
	if s.fedAt == m.serial {
		return
	}
	s.fedAt = m.serial
	for _, w := range s.ways {
		if !m.Spend(1) {
			return
		}
		w.top.step(m, b, w.rest)
	}
}

func (m *machine) stepEach(rules []Rule, b byte, rest *stacks) {
	for _, rule := range rules {
		if !m.Spend(1) {
			return
		}
		rule.step(m, b, rest)
	}
}

func (m *machine) after(s state, b byte) state {
	if known := m.states[s].moves[b]; known != unknown {
		return known
	}
	return m.learn(s, b)
}

func (m *machine) learn(s state, b byte) state {
	if s <= stuck {
		return s
	}
	m.serial++
	m.next = m.next[:0]
	m.nextHasEmpty = false
	m.feed(b, m.states[s].stacks)
	if slices.ContainsFunc(m.next, isCommitted) {
		m.next = slices.DeleteFunc(m.next, func(w way) bool { return !isCommitted(w) })
		m.nextHasEmpty = false
	}
	next := m.stateOfWays(m.next, m.nextHasEmpty)
	if m.states[s].moves == &noMoves {
		const movesBytes, movesSteps = 1200, 8
		m.hold(movesBytes)
		m.Spend(movesSteps)
		m.states[s].moves = new([256]state)
	}
	m.states[s].moves[b] = next
	return next
}

func isCommitted(w way) bool { return w.top == Commit }

func (m *machine) afterText(s state, text string) state {
	for i := range len(text) {
		s = m.after(s, text[i])
	}
	return s
}

// nextBytes counts the bytes that can follow a state, up to a limit, and returns the last that it found.
func (m *machine) nextBytes(s state, most int) (count int, last byte) {
	for b := 0; b < 256 && count < most; b++ {
		if m.after(s, byte(b)) != stuck {
			count++
			last = byte(b)
		}
	}
	return count, last
}
