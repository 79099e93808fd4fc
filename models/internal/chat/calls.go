package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/grammar"
)

// callRules are what calls are held to.
type callRules struct {
	// first follows the first marker, and ends with the last byte of what that has opened. others is all after that.
	first, others  grammar.Rule
	afterBareStart grammar.Rule
	arguments      map[string]grammar.Arguments // by tool
}

func (l *Layout) compileCalls(c *grammar.Compiler) error {
	l.calls.arguments = map[string]grammar.Arguments{}
	for _, tool := range l.tools {
		arguments, err := l.argumentsOf(tool, c)
		if err != nil {
			return tool.refuse(err)
		}
		l.calls.arguments[tool.Name] = arguments
	}
	markers := callMarkers[l.form]
	literal := func(marker string) grammar.Rule { return grammar.Literal(l.spell(marker)) }
	space := grammar.Rule(someSpace)
	switch l.form {
	case taggedCalls, phiCalls:
		call := l.jsonCall()
		l.calls.first = grammar.Sequence(space, grammar.OneOf(call, l.listOf(call)), space, literal(markers.close))
	case parameterCalls:
		call := l.byName(openFunction, closeFunctionName)
		l.calls.first = grammar.Sequence(space, call, grammar.Literal(closeFunction), space, literal(markers.close))
	case bareKeyCalls:
		space = grammar.Literal("")
		l.calls.first = grammar.Sequence(l.byName(gemmaCallStart, ""), literal(markers.close))
	case namedCalls:
		space = grammar.Literal("")
		l.calls.first = l.byName("", l.spell(argsTag))
	default: // these have only one marker
		l.calls.first = grammar.Sequence(space, l.jsonCall())
		if l.form == listedCalls {
			l.calls.first = grammar.Sequence(space, l.listOf(l.jsonCall()))
		}
		l.calls.afterBareStart = l.afterCallStart()
		l.calls.others = grammar.Literal("")
		return nil
	}
	l.calls.others = grammar.Sequence(l.further(grammar.Sequence(space, literal(markers.open), l.calls.first)), space)
	return nil
}

func (l *Layout) argumentsOf(tool Tool, c *grammar.Compiler) (grammar.Arguments, error) {
	parameters := grammar.Parameters{Schema: tool.schema(), IsStrict: tool.Strict}
	switch l.form {
	case bareKeyCalls:
		return c.BareArguments(parameters, l.spell(gemmaQuote))
	case parameterCalls:
		return c.TaggedArguments(parameters)
	}
	return c.JSONArguments(parameters)
}

// byName is a tool's name between two texts, and then its arguments.
func (l *Layout) byName(before, after string) grammar.Rule {
	rules := map[string]grammar.Rule{}
	for name, arguments := range l.calls.arguments {
		rules[before+name+after] = arguments.Rule
	}
	return grammar.Branches(rules)
}

// further is the calls after the first.
func (l *Layout) further(call grammar.Rule) grammar.Rule {
	if l.OneCall {
		return grammar.Literal("")
	}
	return grammar.Repeated(call)
}

func (l *Layout) listOf(call grammar.Rule) grammar.Rule {
	others := l.further(grammar.Sequence(grammar.Literal(","), someSpace, call))
	return grammar.Sequence(grammar.Literal("["), someSpace, call, others, someSpace, grammar.Literal("]"))
}

func (l *Layout) jsonCall() grammar.Rule {
	return grammar.Sequence(grammar.Literal(bareCallStart), l.afterCallStart())
}

// afterCallStart is a call in JSON, from its name on.
func (l *Layout) afterCallStart() grammar.Rule {
	key := func(name string) grammar.Rule {
		return grammar.Sequence(grammar.Literal(","), grammar.Gap, grammar.Quoted(name)+":", grammar.Gap)
	}
	beforeArguments, end := key("arguments"), grammar.Rule(grammar.Literal("}"))
	switch l.form {
	case bareCall:
		beforeArguments = key("parameters")
	case listedCalls:
		end = grammar.Sequence(grammar.Optional(grammar.Sequence(key("id"), mistralID)), end)
	}
	rules := map[string]grammar.Rule{}
	for name, arguments := range l.calls.arguments {
		rules[string(grammar.Quoted(name))] = grammar.Sequence(beforeArguments, arguments.Rule)
	}
	return grammar.Sequence(grammar.Gap, grammar.Branches(rules), end)
}

// mistralID is what Mistral's models may write after the arguments. It is not kept.
var mistralID = func() grammar.Rule {
	character := grammar.Texts(strings.Split("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", ""))
	quote := grammar.Literal(`"`)
	return grammar.Sequence(quote, grammar.Sequence(slices.Repeat([]grammar.Rule{character}, shortIDLength)...), quote)
}()

// readCalls returns those that are whole in a text that has followed the rule, with their arguments as JSON.
func (l *Layout) readCalls(text string) (all []Call) {
	for {
		var call Call
		if l.form == parameterCalls || l.form == bareKeyCalls {
			call, text = l.cutCallWithoutJSON(text)
		} else {
			call, text = l.cutCall(text)
		}
		if call.Arguments == nil {
			return all
		}
		call.Err = l.calls.arguments[call.Name].Check(string(call.Arguments))
		all = append(all, call)
	}
}

// cutCall returns no arguments if there is no whole call.
func (l *Layout) cutCall(text string) (call Call, rest string) {
	start := strings.IndexByte(text, '{')
	var object json.RawMessage
	if start < 0 || json.NewDecoder(strings.NewReader(text[start:])).Decode(&object) != nil {
		return call, ""
	}
	rest = text[start+len(object):]
	if l.form == namedCalls {
		_, name, _ := strings.Cut(text[:start], l.spell(callsTag))
		return Call{Name: strings.TrimSuffix(name, l.spell(argsTag)), Arguments: object}, rest
	}
	var members struct {
		Name                  string
		Arguments, Parameters *json.RawMessage
	}
	_ = json.Unmarshal(object, &members) // the rule has held it to this form
	return Call{Name: members.Name,
		Arguments: *cmp.Or(members.Arguments, members.Parameters, new(json.RawMessage))}, rest
}

func (l *Layout) cutCallWithoutJSON(text string) (call Call, rest string) {
	beforeName, afterName, afterArguments := openFunction, closeFunctionName, closeFunction
	if l.form == bareKeyCalls {
		beforeName, afterName, afterArguments = gemmaCallStart, "", ""
	}
	_, text, _ = strings.Cut(text, beforeName)
	end := strings.IndexAny(text, "{>")
	if end < 0 || l.calls.arguments[text[:end]].Rule == nil {
		return call, ""
	}
	name := text[:end]
	object, rest := l.calls.arguments[name].ToJSON(strings.TrimPrefix(text[end:], afterName))
	if object == "" || !strings.HasPrefix(rest, afterArguments) {
		return call, ""
	}
	return Call{Name: name, Arguments: json.RawMessage(object)}, rest
}
