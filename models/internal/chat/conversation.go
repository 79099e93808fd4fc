package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/jinja"
)

// A Message is one turn of a conversation.
type Message struct {
	Role, Content, Reasoning string
	Calls                    []Call
	CallID                   string // of the call whose result this is
	Name                     string
}

// A Call is a decoder.ToolCall.
type Call struct {
	ID, Name  string
	Arguments json.RawMessage
	Err       error
}

// A Tool is a decoder.Tool.
type Tool struct {
	Name, Description string
	Parameters        json.RawMessage
	Strict            bool
}

// A Conversation is what a caller gives a template.
type Conversation struct {
	Messages  []Message
	Tools     []Tool
	Variables map[string]json.RawMessage
	Continues bool // its last message
}

var (
	plainWord = regexp.MustCompile(`^[\w.-]{1,64}$`)
	// usualRoles count as the template's own words, so it may make them part of a control token.
	usualRoles = []string{
		"system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation",
		phiResultRole,
	}
	ownVariables = []string{"messages", "tools", "add_generation_prompt"}
)

func (c *Conversation) check() error {
	for i, m := range c.Messages {
		if !plainWord.MatchString(m.Role) {
			return fmt.Errorf(`the role of message %d is %.40q, and it must be a word such as "system", "user" or `+
				`"assistant"`, i, m.Role)
		}
	}
	for i, tool := range c.Tools {
		if !plainWord.MatchString(tool.Name) || slices.ContainsFunc(c.Tools[:i], tool.hasNameOf) {
			return fmt.Errorf("the tool %.70q needs a name of its own, of up to 64 letters, digits and _.-", tool.Name)
		}
	}
	for _, name := range ownVariables {
		if c.Variables[name] != nil {
			return fmt.Errorf("the variable %q comes from the request's other fields", name)
		}
	}
	last := c.Messages[len(c.Messages)-1]
	if c.Continues && (last.Role != "assistant" || len(last.Calls) > 0) {
		return errors.New(`to be continued, the last message must have the role "assistant", and no calls`)
	}
	return nil
}

func (t Tool) hasNameOf(other Tool) bool { return t.Name == other.Name }

func (t Tool) refuse(err error) error {
	return fmt.Errorf("the schema of the tool %q is refused: %w", t.Name, err)
}

func (t Tool) schema() json.RawMessage {
	if len(t.Parameters) == 0 {
		return json.RawMessage(`{"type": "object", "properties": {}, "additionalProperties": false}`)
	}
	return t.Parameters
}

// A converter makes a template's values, and keeps its first error.
type converter struct {
	work *budget.Budget
	err  error
}

func (v *converter) json(what string, text json.RawMessage) jinja.Value {
	value, err := jinja.FromJSON(text, v.work)
	if err != nil {
		v.err = cmp.Or(v.err, fmt.Errorf("%s cannot be read: %w", what, err))
		return jinja.None{}
	}
	return value
}

type member struct {
	key   string
	value jinja.Value
}

func dictOf(members ...member) *jinja.Dict {
	dict := jinja.NewDict()
	for _, m := range members {
		dict.Set(jinja.Own(m.key), m.value)
	}
	return dict
}

func (v *converter) tool(t Tool) jinja.Value {
	function := dictOf(
		member{"name", jinja.FromCaller(t.Name)},
		member{"description", jinja.FromCaller(t.Description)},
		member{"parameters", v.json(fmt.Sprintf("the parameters of the tool %q", t.Name), t.schema())},
	)
	return dictOf(member{"type", jinja.Own("function")}, member{"function", function})
}

func (c Call) arguments() json.RawMessage {
	if len(c.Arguments) == 0 || string(c.Arguments) == "null" {
		return json.RawMessage("{}")
	}
	return c.Arguments
}

func (v *converter) call(c Call) jinja.Value {
	function := dictOf(
		member{"name", jinja.FromCaller(c.Name)},
		member{"arguments", v.json(fmt.Sprintf("the arguments of a call to %.70q", c.Name), c.arguments())},
	)
	return dictOf(
		member{"id", jinja.FromCaller(c.ID)}, member{"type", jinja.Own("function")}, member{"function", function},
	)
}

// message takes the names of the tools so far, by each call's ID.
func (v *converter) message(m turn, toolNames map[string]string) jinja.Value {
	role := jinja.FromCaller(m.Role)
	if slices.Contains(usualRoles, m.Role) {
		role = jinja.Own(m.Role)
	}
	members := []member{{"role", role}, {"content", m.text}}
	if m.tools != nil {
		members = append(members, member{"tools", m.tools})
	}
	if m.Reasoning != "" {
		members = append(members, member{"reasoning_content", jinja.FromCaller(m.Reasoning)})
	}
	var calls []jinja.Value
	for _, c := range m.Calls {
		calls = append(calls, v.call(c))
		toolNames[c.ID] = c.Name
	}
	if len(calls) > 0 {
		members = append(members, member{"tool_calls", jinja.NewList(calls...)})
	}
	if m.CallID != "" {
		members = append(members, member{"tool_call_id", jinja.FromCaller(m.CallID)})
	}
	if m.CallID != "" || m.Name != "" {
		members = append(members, member{"name", jinja.FromCaller(cmp.Or(toolNames[m.CallID], m.Name))})
	}
	return dictOf(members...)
}

func join(parts ...*jinja.Text) *jinja.Text {
	var texts []string
	var caller []jinja.Span
	length := 0
	for _, part := range parts {
		for _, span := range part.Caller {
			caller = append(caller, jinja.Span{Start: length + span.Start, End: length + span.End})
		}
		texts = append(texts, part.String)
		length += len(part.String)
	}
	return &jinja.Text{String: strings.Join(texts, ""), Caller: caller}
}

// allowance is what a template may spend on top of its request's budget, since honest work grows with the messages.
// Variables earn nothing, and the most is a fraction of a second.
func (c *Conversation) allowance() (steps, bytes int) {
	const (
		stepsPerItem, stepsPerByte, mostSteps = 5000, 8, 12_000_000
		bytesPerItem, bytesPerByte, mostBytes = 64 << 10, 16, 128 << 20
	)
	items, textBytes, jsonBytes := len(c.Messages)+len(c.Tools), 0, 0
	for _, m := range c.Messages {
		items += len(m.Calls)
		textBytes += len(m.Content) + len(m.Reasoning)
		for _, call := range m.Calls {
			textBytes += len(call.Arguments)
		}
	}
	for _, tool := range c.Tools {
		jsonBytes += len(tool.Description) + len(tool.Parameters)
	}
	steps = min(stepsPerItem*items+stepsPerByte*textBytes+jsonBytes, mostSteps)
	return steps, min(bytesPerItem*items, mostBytes) + bytesPerByte*(textBytes+jsonBytes)
}

// blame names an earlier call whose arguments are no object, which few templates can write.
func (c *Conversation) blame(err error) error {
	for i, m := range c.Messages {
		for _, call := range m.Calls {
			if !bytes.HasPrefix(bytes.TrimSpace(call.arguments()), []byte("{")) {
				return fmt.Errorf("the arguments of the call to %.70q in message %d must be a JSON object: %w",
					call.Name, i, err)
			}
		}
	}
	return err
}
