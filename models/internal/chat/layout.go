package chat

import (
	"slices"
	"strings"
	"sync"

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
	arguments                     map[string]grammar.Arguments // by tool, where they are not JSON; Rule makes them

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
	switch {
	case l.form == noCalls:
		return nil, false
	case l.form == taggedCalls || l.form == parameterCalls:
		return []string{l.spell(openCall)}, l.Body == nil
	case l.form == bareKeyCalls:
		return []string{l.spell(openGemmaCall)}, l.Body == nil
	case l.form != bareCall:
		return []string{l.spell(callsTag)}, l.Body == nil
	case l.Body != nil: // which may itself begin as a call does
		return []string{l.spell(pythonTag)}, false
	}
	return []string{l.spell(pythonTag), bareCallStart}, false
}

// someSpace may come between an answer's parts.
const someSpace = grammar.Spaces(4)

// Rule returns what the whole answer is held to.
func (l *Layout) Rule() (grammar.Rule, error) {
	space := grammar.Rule(someSpace)
	if l.KeepsSpace {
		space = grammar.Literal("")
	}
	answer, err := l.afterReasoning(space)
	if err != nil || l.closeReasoning == "" {
		return answer, err
	}
	reasoned := grammar.TextUntil{Marker: l.closeReasoning, Then: answer}
	if l.openReasoning == "" {
		return reasoned, nil
	}
	if l.Body == nil {
		answer = grammar.UnlessItStarts(answer, l.openReasoning)
	}
	return grammar.OneOf(answer, grammar.Sequence(space, grammar.Literal(l.openReasoning), reasoned)), nil
}

func (l *Layout) afterReasoning(space grammar.Rule) (grammar.Rule, error) {
	if l.form == noCalls {
		return grammar.Sequence(space, l.Body), nil
	}
	calls, err := l.calls()
	starts, mayFollowText := l.callStarts()
	if mayFollowText && !l.MustCall {
		return grammar.TextUntil{Marker: starts[0], Then: calls, MayEnd: true}, err
	}
	calls = grammar.Sequence(grammar.Literal(starts[0]), calls)
	if slices.Contains(starts, bareCallStart) {
		bare, _ := l.oneCall() // its error is the same
		calls = grammar.OneOf(calls, bare)
	}
	switch {
	case l.MustCall:
		return grammar.Sequence(space, calls), err
	case l.Body != nil:
		return grammar.Sequence(space, grammar.OneOf(l.Body, calls)), err
	}
	return grammar.OneOf(grammar.UnlessItStarts(grammar.Anything, starts...), grammar.Sequence(space, calls)), err
}

// calls is what follows the first marker.
func (l *Layout) calls() (grammar.Rule, error) {
	if l.form == parameterCalls || l.form == bareKeyCalls {
		return l.callsWithoutJSON()
	}
	call, err := l.oneCall()
	literal := func(marker string) grammar.Rule { return grammar.Literal(l.spell(marker)) }
	others := l.further(grammar.Sequence(grammar.Literal(","), someSpace, call))
	list := grammar.Sequence(grammar.Literal("["), someSpace, call, others, someSpace, grammar.Literal("]"))
	switch l.form {
	case taggedCalls:
		inside := grammar.Sequence(someSpace, grammar.OneOf(call, list), someSpace, literal(closeCall))
		next := grammar.Sequence(someSpace, literal(openCall), inside)
		return grammar.Sequence(inside, l.further(next), someSpace), err
	case listedCalls:
		return grammar.Sequence(someSpace, list), err
	case namedCalls:
		return grammar.Sequence(call, l.further(grammar.Sequence(literal(callsTag), call))), err
	}
	return grammar.Sequence(someSpace, call), err
}

// further is the calls after the first.
func (l *Layout) further(call grammar.Rule) grammar.Rule {
	if l.OneCall {
		return grammar.Literal("")
	}
	return grammar.Repeated(call)
}

// mistralID is what Mistral's models may write after the arguments. It is not kept.
var mistralID = sync.OnceValues(func() (grammar.Rule, error) {
	return grammar.Schema([]byte(`{"type": "string", "pattern": "^[a-zA-Z0-9]{9}$"}`))
})

func (l *Layout) oneCall() (grammar.Rule, error) {
	key := func(name string) grammar.Rule {
		return grammar.Sequence(grammar.Literal(","), grammar.Gap, grammar.Quoted(name)+":", grammar.Gap)
	}
	id, failure := mistralID()
	var options []grammar.Rule
	for _, tool := range l.tools {
		arguments, err := grammar.ObjectSchema(tool.schema())
		if err != nil {
			return nil, tool.refuse(err)
		}
		switch name := grammar.Quoted(tool.Name); l.form {
		case namedCalls:
			options = append(options, grammar.Sequence(grammar.Literal(tool.Name+l.spell(argsTag)), arguments))
		case bareCall:
			options = append(options, grammar.Sequence(name, key("parameters"), arguments))
		case listedCalls:
			end := grammar.Optional(grammar.Sequence(key("id"), id))
			options = append(options, grammar.Sequence(name, key("arguments"), arguments, end))
		default:
			options = append(options, grammar.Sequence(name, key("arguments"), arguments))
		}
	}
	call := grammar.OneOf(options...)
	if l.form == namedCalls {
		return call, nil
	}
	return grammar.Sequence(grammar.Literal(bareCallStart), grammar.Gap, call, grammar.Literal("}")), failure
}

// markers lists the spellings that mean something in this layout.
func (l *Layout) markers() []string {
	all, _ := l.callStarts()
	all = append(all, l.reasoningTag, l.closeReasoning)
	switch l.form {
	case namedCalls:
		return append(all, l.spell(argsTag))
	case bareKeyCalls:
		return append(all, l.spell(gemmaQuote))
	}
	return all
}
