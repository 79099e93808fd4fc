package grammar

import (
	"errors"
	"math/bits"
	"slices"
)

// A matcher starts afresh when it has so many states or masks, which bounds its memory at a few tens of MB.
const maxStates, maxMasks = 8192, 128

// A Matcher follows one answer. It is for one goroutine at a time.
type Matcher struct {
	words   *Vocabulary
	machine machine
	now     *state
	options map[*state]options
}

// options are what may follow a state.
type options struct {
	mask   Mask
	forced int // the only token, or −1
}

// NewMatcher returns a matcher at the start of an answer.
func NewMatcher(r Rule, words *Vocabulary) *Matcher {
	m := &Matcher{words: words, options: map[*state]options{}}
	m.machine.forget()
	m.now = m.machine.stateOf([]*stack{m.machine.push(nil, r)})
	return m
}

// AddText moves on by a text, and reports whether the rule allows it.
func (m *Matcher) AddText(text string) bool {
	for i := 0; i < len(text) && m.Err() == nil; i++ {
		m.machine.work = 0
		if len(m.machine.states) > maxStates {
			m.machine.forget()
			clear(m.options)
			m.now = m.machine.stateOf(slices.Clone(m.now.stacks))
		}
		m.now = m.machine.after(m.now, text[i])
	}
	return m.now != stuck
}

var errTooManyWays = errors.New("the schema has too many ways to go on here; give it fewer patterns or choices")

// Err reports whether the matcher has given up. Nothing that it says can then be trusted.
func (m *Matcher) Err() error {
	if m.machine.work > maxWork {
		return errTooManyWays
	}
	return nil
}

// Add moves on by a token that was allowed.
func (m *Matcher) Add(token int) { m.AddText(m.words.texts[token]) }

// MayEnd reports whether the text so far is a whole answer.
func (m *Matcher) MayEnd() bool { return m.now.mayEnd() }

// IsFinished reports whether nothing but the end can follow.
func (m *Matcher) IsFinished() bool { return m.MayEnd() && !m.GoesOn(nil) && m.Err() == nil }

// countBytes counts the bytes that can follow a state, up to a limit.
func (m *Matcher) countBytes(s *state, most int) (count int) {
	for b := 0; b < 256 && count < most; b++ {
		if m.machine.after(s, byte(b)) != stuck {
			count++
		}
	}
	return count
}

// Allowed returns the tokens that may follow the answer so far and some guesses. The caller must not change them.
func (m *Matcher) Allowed(guesses []int) Mask { return m.optionsAt(m.after(guesses)).mask }

// GoesOn reports whether any text can follow the answer so far and some guesses.
func (m *Matcher) GoesOn(guesses []int) bool { return m.countBytes(m.after(guesses), 1) > 0 }

func (m *Matcher) after(guesses []int) *state {
	s := m.now
	for _, token := range guesses {
		if slices.Contains(m.words.ends, token) {
			return stuck
		}
		s = m.machine.afterText(s, m.words.texts[token])
	}
	return s
}

// Forced returns up to so many next tokens that leave no choice.
func (m *Matcher) Forced(most int) (tokens []int) {
	for s := m.now; len(tokens) < most; {
		token := m.optionsAt(s).forced
		if token < 0 {
			break
		}
		tokens = append(tokens, token)
		s = m.machine.afterText(s, m.words.texts[token])
	}
	return tokens
}

func (m *Matcher) optionsAt(s *state) options {
	o, isKnown := m.options[s]
	if isKnown {
		return o
	}
	if m.Err() == nil {
		m.machine.work = 0
	}
	o = options{mask: m.words.newMask(), forced: -1}
	if room := plainRoom(s); room > 0 {
		copy(o.mask, m.words.plain[room])
		m.words.others.mark(o.mask, &m.machine, s)
	} else {
		m.words.all.mark(o.mask, &m.machine, s)
		o.forced = m.forcedToken(s, o.mask)
	}
	if o.forced >= 0 {
		clear(o.mask)
		o.mask.add(o.forced)
	}
	if s.mayEnd() {
		for _, token := range m.words.ends {
			o.mask.add(token)
		}
	}
	if len(m.options) == maxMasks {
		clear(m.options)
	}
	m.options[s] = o
	return o
}

// plainRoom returns how many plain characters may follow, whatever they are, up to longestPlain.
func plainRoom(s *state) (room int) {
	for _, one := range s.stacks {
		if one == nil {
			continue
		}
		if inside, isString := one.top.(stringRest); isString {
			room = max(room, inside.plainRoom())
		}
	}
	return min(room, longestPlain)
}

// forcedToken returns the longest allowed token if the rule leaves no choice in any of its bytes, or else −1.
// The others then only spell the same text in more steps.
func (m *Matcher) forcedToken(s *state, allowed Mask) int {
	longest, text := -1, ""
	for i, word := range allowed {
		for ; word != 0; word &= word - 1 {
			token := 64*i + bits.TrailingZeros64(word)
			other := m.words.texts[token]
			shared := min(len(text), len(other))
			if text[:shared] != other[:shared] {
				return -1
			}
			if len(other) >= len(text) {
				longest, text = token, other
			}
		}
	}
	for i := range len(text) {
		if s.mayEnd() || m.countBytes(s, 2) > 1 {
			return -1
		}
		s = m.machine.after(s, text[i])
	}
	return longest
}
