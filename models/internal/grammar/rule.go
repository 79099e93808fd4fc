// Package grammar says which tokens may come next in an answer. It works on bytes, so it serves any tokenizer.
//
// A rule is a stack machine. No rule takes a byte after which it could not end, so an answer never gets stuck.
// A Matcher runs all the stacks that fit the text so far as one graph, and remembers each graph as a state of a DFA.
package grammar

import "slices"

// A Rule is a set of texts. Rules are comparable, and never change.
type Rule interface {
	// step gives m each way to go on after a byte. rest is what comes after this rule.
	step(m *machine, b byte, rest *stacks)
	mayBeEmpty() bool
}

// A Literal is one text.
type Literal string

func (l Literal) step(m *machine, b byte, rest *stacks) {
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

func (s *sequence) step(m *machine, b byte, rest *stacks) { m.feed(b, m.push(rest, s.parts...)) }

func (s *sequence) mayBeEmpty() bool {
	return !slices.ContainsFunc(s.parts, func(part Rule) bool { return !part.mayBeEmpty() })
}

type choice struct{ options []Rule }

// OneOf is any one of a few rules. Texts and Branches serve for many.
func OneOf(options ...Rule) Rule { return &choice{options} }

// Optional is a rule, or nothing.
func Optional(r Rule) Rule { return OneOf(r, Literal("")) }

func (c *choice) step(m *machine, b byte, rest *stacks) { m.stepEach(c.options, b, rest) }

func (c *choice) mayBeEmpty() bool { return slices.ContainsFunc(c.options, Rule.mayBeEmpty) }

type repetition struct{ Rule }

// Repeated is a rule that cannot be empty, any number of times.
func Repeated(r Rule) Rule { return repetition{r} }

func (r repetition) step(m *machine, b byte, rest *stacks) {
	r.Rule.step(m, b, m.push(rest, r))
	m.feed(b, rest)
}

func (repetition) mayBeEmpty() bool { return true }

// Spaces is up to so many bytes of white space.
type Spaces int

func (s Spaces) step(m *machine, b byte, rest *stacks) {
	if s > 0 && isSpace(b) {
		m.keep(rest, s-1)
	}
	m.feed(b, rest)
}

func (Spaces) mayBeEmpty() bool { return true }

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

// Commit drops every other way to read the text so far. It must follow a rule that ends on a byte of its own.
var Commit Rule = commit{}

type commit struct{}

func (commit) step(m *machine, b byte, rest *stacks) { m.feed(b, rest) }

func (commit) mayBeEmpty() bool { return true }
