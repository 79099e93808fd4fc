package chat

import (
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/grammar"
)

// reasoningTags open and close a model's reasoning. A name may follow the first.
var reasoningTags = []struct{ open, name, close string }{
	{"<think>", "", "</think>"}, {"[THINK]", "", "[/THINK]"}, {"<|channel>", "thought", "<channel|>"},
}

// A Layout is the parts that an answer may have: reasoning, then text, then calls.
// Its markers are spelt as the tokenizer spells them. The zero value is plain text.
type Layout struct {
	openReasoning, closeReasoning string // the first is "" if the prompt has opened it, and both if there is none
	reasoningTag                  string // the start of openReasoning
	form                          callForm
	tools                         []Tool
	spell                         func(marker string) string
	calls                         callRules // Rule makes them

	// Body is the rule for the text, or nil. With one, calls can come only in place of the text.
	Body              grammar.Rule
	MustCall, OneCall bool
	// Begun is the start of the text, if the prompt has one.
	Begun string
	// KeepsSpace says that white space at the start belongs to the text.
	KeepsSpace bool
}

// findReasoning looks at what a template knows, and at how its prompt ends.
func (l *Layout) findReasoning(vocabulary, prompt string) {
	prompt = strings.TrimSpace(prompt)
	for _, tags := range reasoningTags {
		switch {
		case strings.HasSuffix(prompt, tags.open+tags.name):
			l.closeReasoning = l.spell(tags.close)
		case strings.Contains(vocabulary, tags.close) && !strings.HasSuffix(prompt, tags.close):
			l.openReasoning = l.spell(tags.open) + tags.name
			l.reasoningTag = l.spell(tags.open)
			l.closeReasoning = l.spell(tags.close)
		}
	}
}

// HasRule reports whether any part of the answer is held to a rule.
func (l *Layout) HasRule() bool { return l.Body != nil || l.form != noCalls }

// callStarts returns what calls may begin with, and whether that may follow some text.
func (l *Layout) callStarts() (starts []string, mayFollowText bool) {
	if l.form == noCalls {
		return nil, false
	}
	starts = []string{l.spell(callMarkers[l.form].open)}
	if l.form == bareCall && l.Body == nil { // a body may itself begin as such a call does
		return append(starts, bareCallStart), false
	}
	return starts, l.Body == nil
}

// someSpace may come between an answer's parts.
const someSpace = grammar.Spaces(4)

// Rule returns what the whole answer is held to.
func (l *Layout) Rule(c *grammar.Compiler) (grammar.Rule, error) {
	if l.form != noCalls {
		if err := l.compileCalls(c); err != nil {
			return nil, err
		}
	}
	if l.closeReasoning == "" {
		return l.answer(), nil
	}
	exits := []grammar.Exit{{Marker: l.closeReasoning, Then: l.answer()}}
	if starts, _ := l.callStarts(); len(starts) > 0 {
		exits = append(exits, grammar.Exit{Marker: starts[0], Then: l.callsInReasoning(), IsTentative: true})
	}
	reasoned := grammar.FreeText(false, exits...)
	if l.openReasoning == "" {
		return reasoned, nil
	}
	return l.answer(grammar.Exit{Marker: l.openReasoning, Then: reasoned, AtStart: true}), nil
}

// answer is the text and the calls, or else one of some other starts.
func (l *Layout) answer(exits ...grammar.Exit) grammar.Rule {
	starts, mayFollowText := l.callStarts()
	if len(starts) > 0 {
		calls := grammar.Sequence(l.calls.first, l.calls.others)
		exits = append(exits, grammar.Exit{Marker: starts[0], Then: calls, AtStart: !mayFollowText})
	}
	if slices.Contains(starts, bareCallStart) {
		exits = append(exits, grammar.Exit{Marker: bareCallStart, Then: l.calls.afterBareStart, AtStart: true})
	}
	if l.Body == nil && !l.MustCall {
		return grammar.FreeText(true, exits...)
	}
	var options []grammar.Rule
	if !l.MustCall {
		options = append(options, l.Body)
	}
	for _, exit := range exits {
		options = append(options, grammar.Sequence(grammar.Literal(exit.Marker), exit.Then))
	}
	if l.KeepsSpace {
		return grammar.OneOf(options...)
	}
	return grammar.Sequence(someSpace, grammar.OneOf(options...))
}

// callsInReasoning end it once the first is whole. The model may still close it.
func (l *Layout) callsInReasoning() grammar.Rule {
	closing := grammar.Sequence(someSpace, grammar.Literal(l.closeReasoning), someSpace, l.calls.others)
	return grammar.Sequence(l.calls.first, grammar.Commit, l.calls.others, grammar.Optional(closing))
}

// markers lists the spellings that mean something in this layout.
func (l *Layout) markers() []string {
	all, _ := l.callStarts()
	all = append(all, l.reasoningTag, l.closeReasoning)
	for _, marker := range []string{callMarkers[l.form].close, callMarkers[l.form].within} {
		if marker != "" {
			all = append(all, l.spell(marker))
		}
	}
	return all
}
