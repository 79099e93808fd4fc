package chat

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/budget"
)

// A callForm is how a family of models writes its calls.
type callForm uint8

const (
	noCalls        callForm = iota
	taggedCalls             // Qwen, Hermes and SmolLM: <tool_call>{"name": …, "arguments": …}</tool_call>
	bareCall                // Llama 3: {"name": …, "parameters": …}
	listedCalls             // Mistral: [TOOL_CALLS][{"name": …, "arguments": …}]
	namedCalls              // later Mistral: [TOOL_CALLS]name[ARGS]{…}
	parameterCalls          // Qwen3.5 and Qwen3-Coder: <tool_call><function=name><parameter=key>…
	bareKeyCalls            // Gemma 4: <|tool_call>call:name{key:<|"|>…<|"|>}<tool_call|>
	phiCalls                // Phi-4-mini: <|tool_call|>[{"name": …, "arguments": …}]<|/tool_call|>
)

const (
	openCall, closeCall = "<tool_call>", "</tool_call>"
	pythonTag           = "<|python_tag|>"
	bareCallStart       = `{"name":`
	callsTag, argsTag   = "[TOOL_CALLS]", "[ARGS]"

	openFunction, closeFunctionName, closeFunction = "<function=", ">\n", "</function>"

	openGemmaCall, closeGemmaCall = "<|tool_call>", "<tool_call|>"
	gemmaCallStart, gemmaQuote    = "call:", `<|"|>`

	openPhiCall, closePhiCall    = "<|tool_call|>", "<|/tool_call|>"
	phiToolsStart, phiResultRole = `<|tool|>[{"name"`, "tool_response"
)

// callMarkers may be special tokens. Not every form has all three.
var callMarkers = [...]struct{ open, within, close string }{
	taggedCalls:    {open: openCall, close: closeCall},
	bareCall:       {open: pythonTag},
	listedCalls:    {open: callsTag},
	namedCalls:     {open: callsTag, within: argsTag},
	parameterCalls: {open: openCall, close: closeCall},
	bareKeyCalls:   {open: openGemmaCall, within: gemmaQuote, close: closeGemmaCall},
	phiCalls:       {open: openPhiCall, close: closePhiCall},
}

// formPatterns find the form in what a template writes for a call.
var formPatterns = [...]*regexp.Regexp{
	taggedCalls:    regexp.MustCompile(`<tool_call>\s*\{"name": "probe_tool", "arguments": \{"probe_key"`),
	bareCall:       regexp.MustCompile(`\{"name": "probe_tool", "parameters": \{"probe_key"`),
	listedCalls:    regexp.MustCompile(`\[TOOL_CALLS\]\s*\[\{"name": "probe_tool"`),
	namedCalls:     regexp.MustCompile(`\[TOOL_CALLS\]probe_tool\[ARGS\]`),
	parameterCalls: regexp.MustCompile(`<tool_call>\s*<function=probe_tool>\n<parameter=probe_key>\n1\n</parameter>\n`),
	bareKeyCalls:   regexp.MustCompile(`<\|tool_call>call:probe_tool\{probe_key:1\}<tool_call\|>`),
}

// toolSupport is what a template does with tools. What it leaves out, packmul writes into the messages.
type toolSupport struct {
	form                     callForm
	writesTools, writesCalls bool
	takesOneCall             bool // in a message
	needsShortIDs            bool
}

// wholeSupport leaves everything to the template.
var wholeSupport = toolSupport{writesTools: true, writesCalls: true}

var errUnknownForm = errors.New("the model's chat template writes calls of tools in a form that cannot be read; " +
	"those of Qwen, Hermes, SmolLM, Llama 3, Mistral, Gemma 4 and Phi-4-mini can")

// probe learns a template's support from what it writes for some samples.
func (c *compiled) probe() toolSupport {
	const id, otherID, longID = "a1b2c3d4e", "f5g6h7i8j", "call_a1b2c3d4e5f6"
	parameters := `{"type": "object", "properties": {"key": {"type": "integer", "description": "a"}}}`
	// after returns the text of a question, a call for each ID, and their results. A template that fails gives none.
	after := func(s toolSupport, ids ...string) string {
		sample := Conversation{
			Messages: []Message{{Role: "user", Content: "a"}},
			Tools:    []Tool{{Name: "probe_tool", Description: "a", Parameters: json.RawMessage(parameters)}},
		}
		calls, results := Message{Role: "assistant"}, []Message{}
		for _, id := range ids {
			calls.Calls = append(calls.Calls, Call{ID: id, Name: "probe_tool", Arguments: []byte(`{"probe_key": 1}`)})
			results = append(results, Message{Role: "tool", Content: "a", CallID: id})
		}
		if len(ids) > 0 {
			sample.Messages = slices.Concat(sample.Messages, []Message{calls}, results)
		}
		text, _ := c.render(budget.New(context.Background()), sample, s)
		return text.String
	}
	offer, called := after(wholeSupport), after(wholeSupport, id)
	s := toolSupport{
		writesTools: strings.Contains(offer, "probe_tool"),
		writesCalls: strings.Contains(called, "probe_key"),
	}
	if s.writesCalls {
		s.takesOneCall = strings.Count(after(wholeSupport, id, otherID), "probe_key") < 2
		s.needsShortIDs = after(wholeSupport, longID) == ""
	}
	for form, pattern := range formPatterns {
		if pattern != nil && pattern.MatchString(called) {
			s.form = callForm(form)
		}
	}
	switch {
	case !s.writesCalls && !s.writesTools && strings.Contains(after(toolSupport{form: phiCalls}), phiToolsStart):
		s.form = phiCalls
	case !s.writesCalls && (!s.writesTools || strings.Contains(offer, openCall)):
		s.form = taggedCalls
	case !s.writesTools && s.form != taggedCalls:
		s.form = noCalls
	}
	return s
}

func (c *Conversation) usesTools() bool {
	return len(c.Tools) > 0 || slices.ContainsFunc(c.Messages, func(m Message) bool { return len(m.Calls) > 0 })
}
