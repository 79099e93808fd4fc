package grammar

import (
	"slices"
	"strings"
)

// A notation is a way to write JSON's values. The zero value is JSON's own.
type notation struct {
	// Unless closeText is empty, a string has no escapes, and ends at the first closeText.
	openText, closeText string
	// Unless closeKey is empty, a key has no quotes.
	openKey, closeKey string
	// closeWord follows any other scalar.
	closeWord string
}

func (n notation) isJSON() bool { return n.closeText == "" }

// pythonWords are how a template prints JSON's.
var pythonWords = map[string]string{"true": "True", "false": "False", "null": "None"}

// appendSpellings adds the ways to write a scalar, which may be none.
func (n notation) appendSpellings(all []string, e *element) []string {
	switch {
	case e.kind == '"' && n.isJSON():
		return append(all, string(Quoted(e.text)))
	case e.kind == '"':
		if strings.Index(e.text+n.closeText, n.closeText) < len(e.text) {
			return all
		}
		return append(all, n.openText+e.text+n.closeText)
	}
	spellings := []string{e.text}
	if e.kind == '0' {
		spellings = parseDecimal(e.text).spellings()
	} else if !n.isJSON() {
		spellings = append(spellings, pythonWords[e.text])
	}
	for _, spelling := range spellings {
		all = append(all, spelling+n.closeWord)
	}
	return all
}

// key returns a member's key with its colon.
func (n notation) key(name string) (key string, canWrite bool) {
	switch {
	case n.isJSON():
		return string(Quoted(name)) + ":", true
	case n.freeKeys().matches(name) || n.openText == "":
		return n.openKey + name + n.closeKey, !strings.Contains(name, n.closeKey)
	}
	return n.openText + name + n.closeText + n.closeKey, !strings.Contains(name, n.closeText)
}

// These are the keys that can stand with no quotes. None begins as a string or a tag does.
var (
	bareKeys   = wholeText(func() string { return `[^\s:}<\\][^:}]*` })
	taggedKeys = wholeText(func() string { return `[^<>\n]+` })
)

func (n notation) freeKeys() *automaton {
	if n.openKey == "" {
		return bareKeys()
	}
	return taggedKeys()
}

type listKind struct {
	*shape
	notation
}

// scalarsOf returns the rules for some shapes' scalars. Their short lists become one, and a long one is shared.
func (b *builder) scalarsOf(shapes []*shape, in notation) (rules []Rule) {
	const shortList = 16
	var few []*element
	isSeen := map[Rule]bool{nil: true}
	add := func(core Rule, around func(Rule) Rule) {
		if !isSeen[core] {
			isSeen[core] = true
			rules = append(rules, around(core))
		}
	}
	asItIs := func(r Rule) Rule { return r }
	for _, s := range shapes {
		b.work.Spend(10)
		if len(s.listed) <= shortList {
			few = append(few, s.listed...)
		} else {
			add(b.sharedList(s, in), asItIs)
		}
		add(s.number, in.closed)
		if s.string != nil {
			add(stringRest{set: s.string, end: in.closeText}, in.opened)
		}
	}
	add(b.listOf(few, in), asItIs)
	return slices.Clip(rules)
}

func (n notation) closed(r Rule) Rule {
	if n.closeWord == "" {
		return r
	}
	return Sequence(r, Literal(n.closeWord))
}

func (n notation) opened(text Rule) Rule {
	switch {
	case n.isJSON():
		return &prefixed{`"`, []Rule{text}}
	case n.openText == "":
		return text
	}
	return &prefixed{Literal(n.openText), []Rule{text}}
}

// prefixed is a Sequence that costs nothing for a byte that does not begin it.
type prefixed struct {
	start Literal
	rules []Rule
}

func (p *prefixed) step(m *machine, b byte, rest *stacks) {
	if b == p.start[0] {
		p.start.step(m, b, m.push(rest, p.rules...))
	}
}

func (*prefixed) mayBeEmpty() bool { return false }

func (b *builder) sharedList(s *shape, in notation) Rule {
	kind := listKind{s, in}
	if b.lists[kind] == nil {
		b.lists[kind] = b.listOf(s.listed, in)
	}
	return b.lists[kind]
}

// listOf returns nil if none of the scalars can be written.
func (b *builder) listOf(values []*element, in notation) Rule {
	var texts []string
	for _, e := range values {
		const valueSteps, valueBytes = 15, 48
		before := len(texts)
		texts = in.appendSpellings(texts, e)
		for _, text := range texts[before:] {
			if !b.work.Spend(valueSteps+len(text)/8) || !b.work.Allocate(1, valueBytes+3*len(text)) {
				return nil
			}
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return listRest{fork: newList(texts, in.isJSON()).whole()}
}

// matchedAfter returns how much of a marker a text ends with, once a byte follows so much of it.
func matchedAfter(marker string, matched int, b byte) int {
	seen := marker[:matched] + string([]byte{b})
	for !strings.HasPrefix(marker, seen) {
		seen = seen[1:]
	}
	return len(seen)
}
