package chat

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/jinja"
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
)

const (
	openCall, closeCall = "<tool_call>", "</tool_call>"
	pythonTag           = "<|python_tag|>"
	bareCallStart       = `{"name":`
	callsTag, argsTag   = "[TOOL_CALLS]", "[ARGS]"

	openFunction, closeFunctionName, closeFunction = "<function=", ">\n", "</function>"

	openGemmaCall, closeGemmaCall = "<|tool_call>", "<tool_call|>"
	gemmaCallStart, gemmaQuote    = "call:", `<|"|>`
)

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
}

// wholeSupport leaves everything to the template.
var wholeSupport = toolSupport{writesTools: true, writesCalls: true}

var errUnknownForm = errors.New("the model's chat template writes calls of tools in a form that cannot be read; " +
	"those of Qwen, Hermes, SmolLM, Llama 3, Mistral and Gemma 4 can")

// probe learns a template's support from what it writes for a sample.
func (c *compiled) probe() toolSupport {
	const id = "a1b2c3d4e"
	parameters := `{"type": "object", "properties": {"key": {"type": "integer", "description": "a"}}}`
	sample := Conversation{
		Messages: []Message{{Role: "user", Content: "a"}},
		Tools:    []Tool{{Name: "probe_tool", Description: "a", Parameters: json.RawMessage(parameters)}},
	}
	offer, _ := c.render(context.Background(), sample, wholeSupport) // a template that fails writes nothing
	sample.Messages = append(sample.Messages,
		Message{Role: "assistant", Calls: []Call{{id, "probe_tool", json.RawMessage(`{"probe_key": 1}`)}}},
		Message{Role: "tool", Content: "a", CallID: id})
	called, _ := c.render(context.Background(), sample, wholeSupport)

	s := toolSupport{
		writesTools: strings.Contains(offer.String, "probe_tool"),
		writesCalls: strings.Contains(called.String, "probe_key"),
	}
	for form, pattern := range formPatterns {
		if pattern != nil && pattern.MatchString(called.String) {
			s.form = callForm(form)
		}
	}
	if !s.writesCalls && (!s.writesTools || strings.Contains(offer.String, openCall)) {
		s.form = taggedCalls
	}
	if !s.writesTools && s.form != taggedCalls {
		s.form = noCalls
	}
	return s
}

func (c *Conversation) usesTools() bool {
	return len(c.Tools) > 0 || slices.ContainsFunc(c.Messages, func(m Message) bool { return len(m.Calls) > 0 })
}

const (
	offerStart = "You can call functions to answer a question. You have access to these tools:\n<tools>"
	offerEnd   = "</tools>\n\nTo call them, reply in exactly this format, with no other text:\n" + openCall + "[\n" +
		`{"name": "function_name", "arguments": {"argument": "value"}}` + "\n]" + closeCall +
		"\nWhen you have been given a function's result, answer the question with it in plain words."
)

// contents returns the messages and their texts, with whatever the template would not write of tools.
func (c *Conversation) contents(s toolSupport) (messages []Message, texts []*jinja.Text) {
	messages = slices.Clone(c.Messages)
	offers := len(c.Tools) > 0 && !s.writesTools
	if offers && messages[0].Role != "system" {
		messages = slices.Insert(messages, 0, Message{Role: "system"})
	}
	for i := range messages {
		m := &messages[i]
		text := jinja.FromCaller(m.Content)
		switch {
		case i == 0 && offers:
			text = join(paragraph(m.Content), jinja.Own(offerStart), c.listOfTools(), jinja.Own(offerEnd))
		case len(m.Calls) > 0 && !s.writesCalls:
			text = join(paragraph(m.Content), textOfCalls(m.Calls))
			m.Calls = nil
		case m.Role == "tool" && !s.writesTools && !s.writesCalls:
			text = join(jinja.Own("The function's result is:\n"), text)
			m.Role = "user"
		}
		texts = append(texts, text)
	}
	return messages, texts
}

func paragraph(text string) *jinja.Text {
	if text != "" {
		text += "\n\n"
	}
	return jinja.FromCaller(text)
}

func (c *Conversation) listOfTools() *jinja.Text {
	type function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	}
	var functions []function
	for _, t := range c.Tools {
		functions = append(functions, function{t.Name, t.Description, t.schema()})
	}
	text, _ := json.Marshal(functions) // a bad schema is refused when the tools are converted
	return jinja.FromCaller(string(text))
}

func textOfCalls(calls []Call) *jinja.Text {
	var parts []*jinja.Text
	for _, c := range calls {
		name, _ := json.Marshal(c.Name) // a string always can be
		call := `{"name": ` + string(name) + `, "arguments": ` + string(c.arguments()) + "}"
		parts = append(parts, jinja.Own("\n"), jinja.Own(openCall+"\n"),
			jinja.FromCaller(call), jinja.Own("\n"+closeCall))
	}
	return join(parts[1:]...)
}
