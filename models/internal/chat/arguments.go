package chat

import (
	"encoding/json"
	"strings"

	"github.com/packmul/packmul/models/internal/grammar"
)

// A frame is what surrounds a call whose arguments are not JSON.
type frame struct {
	open, beforeName, afterName, afterArguments, close string
	space                                              grammar.Rule // within the two markers
}

func (l *Layout) frame() frame {
	if l.form == bareKeyCalls {
		return frame{l.spell(openGemmaCall), gemmaCallStart, "", "", l.spell(closeGemmaCall), grammar.Literal("")}
	}
	return frame{l.spell(openCall), openFunction, closeFunctionName, closeFunction, l.spell(closeCall), someSpace}
}

func (l *Layout) argumentsOf(tool Tool) (grammar.Arguments, error) {
	if l.form == bareKeyCalls {
		return grammar.BareArguments(tool.schema(), l.spell(gemmaQuote))
	}
	return grammar.TaggedArguments(tool.schema())
}

// callsWithoutJSON is what follows the first marker.
func (l *Layout) callsWithoutJSON() (grammar.Rule, error) {
	f := l.frame()
	l.arguments = map[string]grammar.Arguments{}
	var options []grammar.Rule
	for _, tool := range l.tools {
		arguments, err := l.argumentsOf(tool)
		if err != nil {
			return nil, tool.refuse(err)
		}
		l.arguments[tool.Name] = arguments
		options = append(options, grammar.Sequence(grammar.Literal(tool.Name+f.afterName), arguments.Rule))
	}
	call := grammar.Sequence(f.space, grammar.Literal(f.beforeName), grammar.OneOf(options...),
		grammar.Literal(f.afterArguments), f.space, grammar.Literal(f.close))
	next := grammar.Sequence(f.space, grammar.Literal(f.open), call)
	return grammar.Sequence(call, l.further(next), f.space), nil
}

// readCallsWithoutJSON returns those that are whole, with their arguments as JSON.
func (l *Layout) readCallsWithoutJSON(text string) (all []Call) {
	f := l.frame()
	for {
		_, text, _ = strings.Cut(text, f.beforeName)
		end := strings.IndexAny(text, "{>")
		if end < 0 || l.arguments[text[:end]].Rule == nil {
			return all
		}
		name := text[:end]
		object, rest := l.arguments[name].ToJSON(strings.TrimPrefix(text[end:], f.afterName))
		if object == "" || !strings.HasPrefix(rest, f.afterArguments) {
			return all
		}
		all = append(all, Call{Name: name, Arguments: json.RawMessage(object)})
		text = rest
	}
}
