package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// maxStacks bounds the ways in which one text is read at once. Dropping the others leaves every answer valid.
const maxStacks = 4096

// maxWork bounds what one mask may cost at about 0.1 s, since other requests wait meanwhile.
const maxWork, stateWork = 1_000_000, 50

// A stack is the rules that are yet to be matched, from the first. It is a rule too, and nil is the empty one.
type stack struct {
	link
	id uint32
}

type link struct {
	top  Rule
	rest *stack
}

func (s *stack) step(m *machine, b byte, _ *stack) { m.feed(b, s) }

func (s *stack) mayBeEmpty() bool {
	for ; s != nil; s = s.rest {
		if !s.top.mayBeEmpty() {
			return false
		}
	}
	return true
}

func (s *stack) number() uint32 {
	if s == nil {
		return 0
	}
	return s.id
}

// A state is all the stacks that fit a text.
type state struct {
	stacks []*stack
	next   [256]*state // nil: not known yet
}

// stuck follows a byte that no stack takes.
var stuck = &state{}

func (s *state) mayEnd() bool { return slices.ContainsFunc(s.stacks, (*stack).mayBeEmpty) }

// A machine makes each stack and each state once.
type machine struct {
	stacks map[link]*stack
	states map[string]*state
	lastID uint32
	next   []*stack // of the byte in hand
	key    []byte
	work   int // on the byte or the mask in hand
}

func (m *machine) forget() {
	m.stacks = map[link]*stack{}
	m.states = map[string]*state{}
}

// push returns a stack with some rules before the rest.
func (m *machine) push(rest *stack, rules ...Rule) *stack {
	for _, rule := range slices.Backward(rules) {
		m.work++
		wanted := link{rule, rest}
		rest = m.stacks[wanted]
		if rest == nil {
			m.lastID++
			rest = &stack{wanted, m.lastID}
			m.stacks[wanted] = rest
		}
	}
	return rest
}

// keep says that the byte in hand has been taken, and that these rules and then the rest follow it.
func (m *machine) keep(rest *stack, rules ...Rule) { m.next = append(m.next, m.push(rest, rules...)) }

func (m *machine) feed(b byte, s *stack) {
	m.work++
	if s != nil {
		s.top.step(m, b, s.rest)
	}
}

func (m *machine) after(s *state, b byte) *state {
	if known := s.next[b]; known != nil {
		return known
	}
	return m.learn(s, b)
}

func (m *machine) learn(s *state, b byte) *state {
	if m.work > maxWork {
		return stuck
	}
	m.next = m.next[:0]
	for _, one := range s.stacks {
		m.feed(b, one)
	}
	next := m.stateOf(m.next)
	if s != stuck {
		s.next[b] = next
	}
	return next
}

func (m *machine) afterText(s *state, text string) *state {
	for i := range len(text) {
		s = m.after(s, text[i])
	}
	return s
}

// stateOf may overwrite the stacks.
func (m *machine) stateOf(stacks []*stack) *state {
	if len(stacks) == 0 {
		return stuck
	}
	stacks = withoutRepeats(stacks)
	stacks = stacks[:min(len(stacks), maxStacks)]
	m.key = m.key[:0]
	for _, s := range stacks {
		m.key = binary.LittleEndian.AppendUint32(m.key, s.number())
	}
	found := m.states[string(m.key)]
	if found == nil {
		m.work += stateWork
		found = &state{stacks: slices.Clone(stacks)}
		m.states[string(m.key)] = found
	}
	return found
}

// withoutRepeats keeps the order, which comes from the rules alone. So which stacks are dropped does not depend on
// the order in which they were made, and so not on what was guessed.
func withoutRepeats(stacks []*stack) []*stack {
	if len(stacks) == 1 {
		return stacks
	}
	places := make([]int, len(stacks))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(stacks[a].number(), stacks[b].number()) })
	places = slices.CompactFunc(places, func(a, b int) bool { return stacks[a] == stacks[b] })
	slices.Sort(places)
	for i, place := range places {
		stacks[i] = stacks[place]
	}
	return stacks[:len(places)]
}
