package server

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/decoder"
)

// readResponse reads a request of the Responses API.
func readResponse(f *fields, model decoder.Info) (generation, error) {
	for _, name := range []string{"previous_response_id", "conversation", "prompt"} {
		if f.has(name) {
			f.refuse(name, "needs stored state, and this server stores nothing; send the whole conversation as input")
		}
	}
	f.only("background", "false")
	f.oneOf("truncation", "disabled")
	g := readGeneration(f, model)
	g.MaxTokens = readMaxTokens(f, "max_output_tokens")
	const mostIncluded = 64
	g.wantsLogProbs = slices.Contains(f.texts("include", mostIncluded), "message.output_text.logprobs")
	g.TopLogProbs = within(f, "top_logprobs", 0, 0, maxTopLogProbs)
	g.wantsLogProbs = g.wantsLogProbs || g.TopLogProbs > 0
	g.Messages = readInput(f)
	g.readTools(f, func(tool *fields) *fields { return tool })

	text := f.object("text")
	format := text.object("format")
	g.Schema = readFormat(format, func() *fields { return format })
	text.only("verbosity", `"medium"`)
	_ = text.finish()
	reasoning := f.object("reasoning")
	g.readVariables(f, reasoning.text("effort"))
	_ = reasoning.finish("summary", "generate_summary") // the reasoning comes whole
	return g, f.finish(append(harmless, "max_tool_calls")...)
}

// readInput joins the items of one answer into one message, as a chat has them.
func readInput(f *fields) (all []decoder.Message) {
	instructions := f.text("instructions")
	if f.startsWith("input", '"') {
		all = append(all, decoder.Message{Role: "user", Content: f.text("input")})
	}
	for item := range f.objects("input") {
		all = appendItem(all, readItem(item))
	}
	switch {
	case instructions != "" && len(all) > 0 && all[0].Role == "system": // many templates take only one
		all[0].Content = instructions + "\n\n" + all[0].Content
	case instructions != "":
		all = slices.Insert(all, 0, decoder.Message{Role: "system", Content: instructions})
	case len(all) == 0:
		f.refuse("input", "must be a text, or a list of at least one item")
	}
	return all
}

func appendItem(all []decoder.Message, item decoder.Message) []decoder.Message {
	if len(all) == 0 || item.Role != "assistant" || all[len(all)-1].Role != "assistant" {
		return append(all, item)
	}
	last := &all[len(all)-1]
	if item.Content != "" && last.Content != "" || item.Reasoning != "" &&
		(last.Reasoning != "" || last.Content != "") {
		return append(all, item)
	}
	last.Content += item.Content
	last.Reasoning += item.Reasoning
	last.ToolCalls = append(last.ToolCalls, item.ToolCalls...)
	return all
}

func readItem(f *fields) (m decoder.Message) {
	m.Role = "assistant"
	if !f.has("type") && !f.has("role") && f.has("id") {
		return readReference(f)
	}
	switch f.oneOf("type", "message", "function_call", "function_call_output", "reasoning", "item_reference") {
	case "message":
		m.Role = readRole(f)
		m.Content = readContent(f, "content")
	case "function_call":
		m.ToolCalls = []decoder.ToolCall{readCall(f.need("call_id").text("call_id"), f)}
	case "function_call_output":
		m = decoder.Message{Role: "tool", ToolCallID: f.need("call_id").text("call_id"), Name: f.text("name")}
		m.Content = readContent(f, "output")
	case "reasoning":
		m.Reasoning = cmp.Or(readContent(f, "content"), readContent(f, "summary"))
	case "item_reference":
		m = readReference(f)
	}
	_ = f.finish("id", "status", "phase", "encrypted_content", "schema_error", "parsed_arguments")
	return m
}

// Vercel's AI SDK sends an earlier item as its ID alone. So the ID of an item that is known whole holds its text.
const textInID, reasoningInID = "msg_text_", "rs_text_"

func idHolding(start, text string) string {
	return start + base64.RawURLEncoding.EncodeToString([]byte(text))
}

func readReference(f *fields) decoder.Message {
	id := f.text("id")
	m := decoder.Message{Role: "assistant"}
	for start, into := range map[string]*string{textInID: &m.Content, reasoningInID: &m.Reasoning} {
		encoded, holdsText := strings.CutPrefix(id, start)
		if text, err := base64.RawURLEncoding.DecodeString(encoded); holdsText && err == nil {
			*into = string(text)
			return m
		}
	}
	f.refuse("id", "is that of an item_reference, and this server stores nothing; send the item itself, "+
		"which Vercel's AI SDK does under providerOptions: {openai: {store: false}}")
	return m
}
