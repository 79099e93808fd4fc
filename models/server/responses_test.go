package server

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/models/decoder"
)

// serveFolder serves one decoder as "chat".
func serveFolder(t *testing.T, dir string, model *decoder.Options, opts Options) *server {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	chat, err := decoder.Open(dir, model)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, chat.Close()) })
	opts.Decoders, opts.Log = map[string]*decoder.Model{"chat": chat}, slog.New(slog.DiscardHandler)
	handler, err := New(opts)
	require.NoError(t, err)
	return handler.(*server)
}

func responseEvents(t *testing.T, s *server, body string) []event {
	var lines string
	for line := range strings.Lines(call(t.Context(), s, responsesPath, body).Body.String()) {
		if data, isData := strings.CutPrefix(line, "data: "); isData {
			lines += data
		}
	}
	return cases.Parse[event](t, lines)
}

func TestAResponseHasTheBitsOfAChatCompletion(t *testing.T) {
	s := newServer(t, Options{})
	const common = `"model": "chat", "seed": 7, "temperature": 0.7, "top_logprobs": 2, "ignore_eos": true`
	want := mustCall[response](t, s, chatPath, "{"+common+`, "max_tokens": 12, "logprobs": true, "messages": [
		{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"},
		{"role": "assistant", "content": "So.",
			"tool_calls": [{"id": "1", "function": {"name": "a", "arguments": "{}"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "17"}]}`)
	body := "{" + common + `, "max_output_tokens": 12, "instructions": "Be brief.", "input": [
		{"role": "user", "content": [{"type": "input_text", "text": "Hello"}]},
		{"type": "item_reference", "id": "` + idHolding(textInID, "So.") + `"},
		{"type": "function_call", "call_id": "1", "name": "a", "arguments": "{}"},
		{"type": "function_call_output", "call_id": "1", "output": "17"}]`
	events := responseEvents(t, s, body+`, "stream": true}`)
	for _, got := range []outcome{mustCall[outcome](t, s, responsesPath, body+"}"), *events[len(events)-1].Response} {
		assert.Equal(t, "incomplete", got.Status)
		assert.Equal(t, want.Usage.Total, got.Usage.Total)
		assert.Equal(t, *want.Choices[0].Message.Content, got.Output[0].Content[0].Text)
		assert.Equal(t, want.Choices[0].LogProbs.Content, got.Output[0].Content[0].LogProbs)
	}
}

func TestAStreamedResponseHasEachItemsEvents(t *testing.T) {
	const template = `{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}` +
		`<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}{% endfor %}{# </think> #}`
	const body = `{"model": "chat", "input": "a", "max_output_tokens": 200, "stream": true,
		"tools": [{"type": "function", "name": "set", "parameters": {"properties": {"n": {"multipleOf": 2}}}}]}`
	blank := serveFolder(t, cases.Scripted(t, template, 0, nil), nil, Options{})
	events := responseEvents(t, blank, body)
	script, err := blank.models["chat"].tokenizer().Encode(
		`<think>a</think>b<tool_call>{"name": "set", "arguments": {"n": 1}}</tool_call>`, nil)
	require.NoError(t, err)
	dir := cases.Scripted(t, template, events[len(events)-1].Response.Usage.Input, script)
	events = responseEvents(t, serveFolder(t, dir, nil, Options{}), body)

	var kinds []string
	for i, e := range events {
		assert.Equal(t, i, e.Number)
		kinds = append(kinds, strings.TrimPrefix(e.Type, "response."))
	}
	part := func(kind string) string {
		const events = "output_item.added content_part.added %s.delta %[1]s.done content_part.done output_item.done "
		return fmt.Sprintf(events, kind)
	}
	assert.Equal(t, "created in_progress "+part("reasoning_text")+part("output_text")+"output_item.added "+
		"function_call_arguments.delta function_call_arguments.done output_item.done completed", strings.Join(kinds,
		" "))
	whole := events[len(events)-1].Response
	assert.Equal(t, "a", whole.Output[0].Content[0].Text)
	assert.Equal(t, "b", whole.Output[1].Content[0].Text)
	assert.Equal(t, `{"n": 1}`, *whole.Output[2].Arguments)
	assert.Contains(t, whole.Output[2].SchemaError, "multipleOf")
	assert.Equal(t, 2, whole.Usage.OutputDetails.Reasoning)
	assert.JSONEq(t, `"auto"`, string(whole.ToolChoice))
}
