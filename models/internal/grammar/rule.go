// Package grammar says which tokens may come next in an answer. It works on bytes, so it serves any tokenizer.
//
// A rule is a stack machine. No rule takes a byte after which it could not end, so an answer never gets stuck.
// A Matcher runs all the stacks that fit the text so far, and remembers each set of them as a state of a DFA.
package grammar

import (
	"slices"
	"strings"
)

// A Rule is a set of texts. Rules are comparable, and never change.
type Rule interface {
	// step gives m each stack that can follow a byte. rest is what comes after this rule.
	step(m *machine, b byte, rest *stack)
	mayBeEmpty() bool
}

// A Literal is one text.
type Literal string

func (l Literal) step(m *machine, b byte, rest *stack) {
	switch {
	case l == "":
		m.feed(b, rest)
	case l[0] != b:
	case len(l) == 1:
		m.keep(rest)
	default:
		m.keep(rest, l[1:])
	}
}

func (l Literal) mayBeEmpty() bool { return l == "" }

type sequence struct{ parts []Rule }

// Sequence is some rules, one after the other.
func Sequence(parts ...Rule) Rule { return &sequence{parts} }

func (s *sequence) step(m *machine, b byte, rest *stack) { m.feed(b, m.push(rest, s.parts...)) }

func (s *sequence) mayBeEmpty() bool {
	return !slices.ContainsFunc(s.parts, func(part Rule) bool { return !part.mayBeEmpty() })
}

type choice struct{ options []Rule }

// OneOf is any one of some rules.
func OneOf(options ...Rule) Rule { return &choice{options} }

// Optional is a rule, or nothing.
func Optional(r Rule) Rule { return OneOf(r, Literal("")) }

func (c *choice) step(m *machine, b byte, rest *stack) {
	for _, option := range c.options {
		option.step(m, b, rest)
	}
}

func (c *choice) mayBeEmpty() bool { return slices.ContainsFunc(c.options, Rule.mayBeEmpty) }

type repetition struct{ Rule }

// Repeated is a rule that cannot be empty, any number of times.
func Repeated(r Rule) Rule { return repetition{r} }

func (r repetition) step(m *machine, b byte, rest *stack) {
	r.Rule.step(m, b, m.push(rest, r))
	m.feed(b, rest)
}

func (repetition) mayBeEmpty() bool { return true }

// Spaces is up to so many bytes of white space.
type Spaces int

func (s Spaces) step(m *machine, b byte, rest *stack) {
	if s > 0 && isSpace(b) {
		m.keep(rest, s-1)
	}
	m.feed(b, rest)
}

func (Spaces) mayBeEmpty() bool { return true }

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

// Anything is any bytes, up to the end of the answer.
var Anything Rule = anything{}

type anything struct{}

func (a anything) step(m *machine, _ byte, _ *stack) { m.keep(nil, a) }

func (anything) mayBeEmpty() bool { return true }

// A TextUntil is any bytes, and then at the first Marker, Then.
type TextUntil struct {
	Marker string
	Then   Rule
	// MayEnd lets the text end with no marker.
	MayEnd bool

	matched int
}

func (t TextUntil) step(m *machine, b byte, rest *stack) {
	t.matched = matchedAfter(t.Marker, t.matched, b)
	if t.matched == len(t.Marker) {
		m.keep(rest, t.Then)
	} else {
		m.keep(rest, t)
	}
}

func (t TextUntil) mayBeEmpty() bool { return t.MayEnd }

type unlessStart struct {
	Rule
	starts *[]string
	seen   string
}

// UnlessItStarts is the rest of an answer, if that does not begin with one of some texts after any white space.
// Whatever the rule takes of such a text, it must be able to go on in another way.
func UnlessItStarts(r Rule, starts ...string) Rule { return unlessStart{Rule: r, starts: &starts} }

func (u unlessStart) step(m *machine, b byte, _ *stack) {
	if u.seen != "" || !isSpace(b) {
		u.seen += string([]byte{b})
	}
	if slices.Contains(*u.starts, u.seen) {
		return
	}
	first := len(m.next)
	u.Rule.step(m, b, nil)
	if slices.ContainsFunc(*u.starts, func(start string) bool { return strings.HasPrefix(start, u.seen) }) {
		for i := first; i < len(m.next); i++ {
			u.Rule = m.next[i]
			m.next[i] = m.push(nil, u)
		}
	}
}
