package chat

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/jinja"
)

// A turn is a message as a template gets it.
type turn struct {
	Message
	text  *jinja.Text // its content, which may have some of packmul's own words
	tools *jinja.Text // for a template that reads them from the system message
}

const (
	offerStart = "You can call functions to answer a question. You have access to these tools:\n<tools>"
	offerEnd   = "</tools>\n\nTo call them, reply in exactly this format, with no other text:\n" + openCall + "[\n" +
		`{"name": "function_name", "arguments": {"argument": "value"}}` + "\n]" + closeCall +
		"\nWhen you have been given a function's result, answer the question with it in plain words."
	// phiSystem is the system message of that model's own examples.
	phiSystem = "You are a helpful assistant with some tools."
)

// turns returns the messages in a shape that a template takes, with whatever it would not write of tools.
func (c *Conversation) turns(s toolSupport) (all []turn) {
	messages := c.Messages
	if s.takesOneCall {
		messages = oneCallEach(messages)
	}
	offers := len(c.Tools) > 0 && !s.writesTools
	if offers && messages[0].Role != "system" {
		all = append(all, turn{Message: Message{Role: "system"}})
	}
	for _, m := range messages {
		all = append(all, s.turnOf(m))
	}
	switch {
	case offers && s.form == phiCalls:
		all[0].text = cmp.Or(all[0].text, jinja.Own(phiSystem))
		all[0].tools = join(c.listOfTools(" ")...)
	case offers:
		parts := append([]*jinja.Text{paragraph(all[0].Content), jinja.Own(offerStart)}, c.listOfTools("")...)
		all[0].text = join(append(parts, jinja.Own(offerEnd))...)
	}
	return all
}

func (s toolSupport) turnOf(m Message) turn {
	t := turn{Message: m, text: jinja.FromCaller(m.Content)}
	switch {
	case s.needsShortIDs:
		t.CallID = shortID(m.CallID)
		t.Calls = slices.Clone(m.Calls)
		for i := range t.Calls {
			t.Calls[i].ID = shortID(t.Calls[i].ID)
		}
	case len(m.Calls) > 0 && s.form == phiCalls:
		t.text = join(t.text, jinja.Own(openPhiCall+"["), joinCalls(m.Calls, ", "), jinja.Own("]"+closePhiCall))
		t.Calls = nil
	case len(m.Calls) > 0 && !s.writesCalls:
		calls := joinCalls(m.Calls, "\n"+closeCall+"\n"+openCall+"\n")
		t.text = join(paragraph(m.Content), jinja.Own(openCall+"\n"), calls, jinja.Own("\n"+closeCall))
		t.Calls = nil
	case m.Role == "tool" && s.form == phiCalls: // whose <|tool|> would begin a list of tools
		t.Role = phiResultRole
	case m.Role == "tool" && !s.writesTools && !s.writesCalls:
		t.text = join(jinja.Own("The function's result is:\n"), t.text)
		t.Role = "user"
	}
	return t
}

// oneCallEach gives each call a message of its own, which its result follows.
func oneCallEach(messages []Message) (all []Message) {
	for len(messages) > 0 {
		m := messages[0]
		messages = messages[1:]
		if len(m.Calls) < 2 {
			all = append(all, m)
			continue
		}
		results := map[string][]Message{}
		for ; len(messages) > 0 && messages[0].Role == "tool"; messages = messages[1:] {
			results[messages[0].CallID] = append(results[messages[0].CallID], messages[0])
		}
		for _, call := range m.Calls {
			own := Message{Role: m.Role, Content: m.Content, Reasoning: m.Reasoning, Calls: []Call{call}}
			m.Content, m.Reasoning = "", ""
			all = append(all, own)
			if waiting := results[call.ID]; len(waiting) > 0 {
				all = append(all, waiting[0])
				results[call.ID] = waiting[1:]
			}
		}
		for _, id := range slices.Sorted(maps.Keys(results)) {
			all = append(all, results[id]...)
		}
	}
	return all
}

// shortIDLength is what Mistral's templates insist on.
const shortIDLength = 9

// IDOf returns a call's ID that any template takes, and that depends only on a text.
func IDOf(text []byte) string {
	digest := sha256.Sum256(text)
	return base32.StdEncoding.EncodeToString(digest[:])[:shortIDLength]
}

func shortID(id string) string {
	if len(id) == shortIDLength || id == "" {
		return id
	}
	return IDOf([]byte(id))
}

func paragraph(text string) *jinja.Text {
	if text != "" {
		text += "\n\n"
	}
	return jinja.FromCaller(text)
}

// listOfTools returns the parts of a list in JSON, which has a gap after each colon and comma, or none.
func (c *Conversation) listOfTools(gap string) (parts []*jinja.Text) {
	add := func(texts ...string) {
		for _, text := range texts {
			parts = append(parts, jinja.FromCaller(text))
		}
	}
	before := "["
	for _, t := range c.Tools {
		schema := jsontext.Value(slices.Clone(t.schema()))
		// A bad schema has been refused as the tools were converted.
		_ = schema.Compact(jsontext.SpaceAfterColon(gap != ""), jsontext.SpaceAfterComma(gap != ""))
		add(before+`{"name":`+gap, string(grammar.Quoted(t.Name)))
		add(","+gap+`"description":`+gap, string(grammar.Quoted(t.Description)))
		add(","+gap+`"parameters":`+gap, string(schema), "}")
		before = "," + gap
	}
	add("]")
	return parts
}

func joinCalls(calls []Call, between string) *jinja.Text {
	var parts []*jinja.Text
	for _, c := range calls {
		call := `{"name": ` + string(grammar.Quoted(c.Name)) + `, "arguments": ` + string(c.arguments()) + "}"
		parts = append(parts, jinja.Own(between), jinja.FromCaller(call))
	}
	return join(parts[1:]...)
}

// Gemma 4's templates close the turn after an assistant's text, a call and its result, and then open none.
const closeGemmaTurn, openGemmaTurn = "<turn|>\n", "<|turn>model\n"

// openTurn mends such a prompt.
func openTurn(text *jinja.Text) {
	if strings.HasSuffix(afterCaller(*text), closeGemmaTurn) {
		text.String += openGemmaTurn
	}
}
