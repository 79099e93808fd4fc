package models_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/models/decoder"
)

// say returns the answer of a model that wants to say a text, and the text of its prompt.
func say(t *testing.T, template string, r decoder.Request, text string) (result decoder.Result, prompt string) {
	blank := openDecoder(t, cases.Scripted(t, template, 0, nil), nil)
	probe := r
	probe.MaxTokens = 1
	promptIDs := generate(t, blank, probe).PromptIDs
	prompt, err := blank.Tokenizer().Decode(promptIDs)
	require.NoError(t, err)
	tokens, err := blank.Tokenizer().Encode(text, nil)
	require.NoError(t, err)
	return generate(t, openDecoder(t, cases.Scripted(t, template, len(promptIDs), tokens), nil), r), prompt
}

func asking(tools ...decoder.Tool) decoder.Request {
	return decoder.Request{Messages: []decoder.Message{{Role: "user", Content: "Read it."}}, Tools: tools}
}

var readLines = decoder.Tool{Name: "read", Description: "Reads lines.", Parameters: json.RawMessage(`{"type": "object",
	"properties": {"offset": {"type": "integer", "maximum": 18446744073709551615}, "limit": {"type": "integer"},
	"tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": true}}}`)}

// These write calls as some families do.
const (
	eachCall = `{% for tool in tools %}{{ tool | tojson }}{% endfor %}{% for m in messages %}` +
		`{{ m.content }}{% for call in m.tool_calls %}{% set f = call.function %}`
	taggedTemplate    = eachCall + `<tool_call>{{ f | tojson }}</tool_call>{% endfor %}{% endfor %}{# </think> #}`
	parameterTemplate = eachCall + "<tool_call><function={{ f.name }}>\n{% for key, value in f.arguments | items %}" +
		"<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}</function></tool_call>{% endfor %}{% endfor %}"
	bareKeyTemplate = eachCall + `<|tool_call>call:{{ f.name }}{ {%- for key, value in f.arguments | items %}` +
		`{{ key }}:{{ value }}{% endfor %}}<tool_call|>{% endfor %}<turn|>{{ '\n' }}{% endfor %}`
	phiTemplate = `{% for m in messages %}<|{{ m.role }}|>{{ m.content }}` +
		`{% if m.tools %}<|tool|>{{ m.tools }}<|/tool|>{% endif %}<|end|>{% endfor %}<|assistant|>`
)

func TestACallKeepsAllItsArguments(t *testing.T) {
	const call = `{"name": "read", "arguments": {"limit": 20, "offset": 100}}`
	for _, c := range [][2]string{
		{taggedTemplate, "<tool_call>" + call + "</tool_call>"},
		{taggedTemplate, "<think>So:<tool_call>" + call + "</tool_call>"},
		{phiTemplate, "<|tool_call|>[" + call + "]<|/tool_call|>"},
		{bareKeyTemplate, "<|tool_call>call:read{offset:100,limit:20}<tool_call|>"},
		{parameterTemplate, "<tool_call><function=read>\n<parameter=limit>\n20\n</parameter>\n" +
			"<parameter=offset>\n100\n</parameter>\n</function></tool_call>"},
	} {
		result, _ := say(t, c[0], asking(readLines), c[1])
		require.Len(t, result.ToolCalls, 1, c[1])
		assert.JSONEq(t, `{"limit": 20, "offset": 100}`, string(result.ToolCalls[0].Arguments))
		assert.Equal(t, decoder.EndToken, result.Ending)
		assert.Empty(t, result.Text)
	}
}

func TestACallSaysIfItBreaksWhatItCouldNotBeHeldTo(t *testing.T) {
	call := func(tags string) string {
		return `<tool_call>{"name": "read", "arguments": {"tags": ` + tags + "}}</tool_call>"
	}
	result, _ := say(t, taggedTemplate, asking(readLines), call(`["a", "b"]`)+call(`["a", "a"]`))
	require.Len(t, result.ToolCalls, 2)
	assert.NoError(t, result.ToolCalls[0].Err)
	assert.ErrorContains(t, result.ToolCalls[1].Err, `"/tags" breaks the schema's uniqueItems`)

	strict := readLines
	strict.Strict = true
	_, err := openDecoder(t, cases.Scripted(t, taggedTemplate, 0, nil), nil).Generate(t.Context(), asking(strict))
	assert.ErrorIs(t, err, decoder.ErrBadRequest)
	assert.ErrorContains(t, err, "uniqueItems")
}

func afterACall(arguments string) decoder.Request {
	r := asking(readLines)
	call := decoder.ToolCall{ID: "1", Name: "read", Arguments: json.RawMessage(arguments)}
	r.Messages = append(r.Messages,
		decoder.Message{Role: "assistant", Content: "So.", ToolCalls: []decoder.ToolCall{call}},
		decoder.Message{Role: "tool", Content: "17", ToolCallID: "1"})
	return r
}

func TestEachFamilyGetsItsOwnPrompt(t *testing.T) {
	result, prompt := say(t, bareKeyTemplate, afterACall("{}"), "<|tool_call>call:read{my key:None}<tool_call|>")
	assert.True(t, strings.HasSuffix(prompt, "<turn|>\n<|turn>model\n"), prompt)
	require.Len(t, result.ToolCalls, 1)
	assert.JSONEq(t, `{"my key": null}`, string(result.ToolCalls[0].Arguments))

	_, prompt = say(t, phiTemplate, afterACall("{}"), "")
	assert.Regexp(t, `^<\|system\|>You .*<\|tool\|>\[\{"name": "read".*\]<\|/tool\|>`, prompt)
	assert.Contains(t, prompt,
		`So.<|tool_call|>[{"name": "read", "arguments": {}}]<|/tool_call|><|end|><|tool_response|>17`)

	_, err := openDecoder(t, cases.Scripted(t, parameterTemplate, 0, nil), nil).Generate(t.Context(), afterACall(`"a"`))
	assert.ErrorContains(t, err, `the arguments of the call to "read" in message 1 must be a JSON object`)
}

// A family writes some text, a first call and two more, each with the number of lines.
type family struct {
	templates []string
	call      string // with an @ for the number
	// A list of calls has a start, a separator and an end.
	list    [3]string
	hasText bool
}

func (f family) write(text string, limits ...string) string {
	var calls []string
	for _, limit := range limits {
		calls = append(calls, strings.ReplaceAll(f.call, "@", limit))
	}
	if !f.hasText {
		text = ""
	}
	return text + f.list[0] + strings.Join(calls, f.list[1]) + f.list[2]
}

func TestPublishedTemplatesRunAWholeLoop(t *testing.T) {
	published.NeedPython(t)
	const call = `{"name": "read", "arguments": {"limit": @}}`
	for _, f := range []family{
		{[]string{"qwen2_5", "qwen3", "smollm2", "smollm3"}, "<tool_call>\n" + call + "\n</tool_call>",
			[3]string{1: "\n"}, true},
		{[]string{"llama3_1", "llama3_2"}, `{"name": "read", "parameters": {"limit": @}}`, [3]string{}, false},
		{[]string{"mistral_nemo", "mistral_7b_v0_3"}, call, [3]string{"[TOOL_CALLS][", ", ", "]"}, true},
		{[]string{"mistral_medium_3_5"}, `[TOOL_CALLS]read[ARGS]{"limit": @}`, [3]string{}, true},
		{
			[]string{"qwen3_coder", "qwen3_5_nothink", "Qwen3.5-4B"},
			"<tool_call>\n<function=read>\n<parameter=limit>\n@\n</parameter>\n</function>\n</tool_call>",
			[3]string{1: "\n"}, true,
		},
		{
			[]string{"gemma4_v5", "gemma4_v10", "google-gemma-4-31B-it"}, "<|tool_call>call:read{limit:@}<tool_call|>",
			[3]string{}, true,
		},
		{[]string{"phi4_mini"}, call, [3]string{"<|tool_call|>[", ", ", "]<|/tool_call|>"}, true},
	} {
		for _, name := range f.templates {
			t.Run(name, func(t *testing.T) {
				template, err := os.ReadFile(filepath.Join(os.Getenv("PACKMUL_TEST_TEMPLATES"), name+".jinja"))
				require.NoError(t, err)
				f.runLoop(t, string(template))
			})
		}
	}
}

func (f family) runLoop(t *testing.T, template string) {
	r := asking(readLines)
	r.Variables = map[string]any{"enable_thinking": false}
	turn := func(text string, limits ...string) {
		result, _ := say(t, template, r, f.write(text, limits...))
		require.Len(t, result.ToolCalls, len(limits))
		assert.Equal(t, f.hasText && text != "", result.Text != "")
		for i, call := range result.ToolCalls {
			assert.JSONEq(t, `{"limit": `+limits[i]+"}", string(call.Arguments))
			result.ToolCalls[i].ID = "call_of_" + limits[i] // as a client may name it
		}
		r.Messages = append(r.Messages, result.Message())
		for i, call := range result.ToolCalls {
			r.Messages = append(r.Messages,
				decoder.Message{Role: "tool", Content: "line" + limits[i], ToolCallID: call.ID})
		}
	}
	turn("Let me see.", "7101")
	if f.hasText {
		turn("", "7102", "7103")
	} else { // its models make one call at a time, though another model's conversation may have two
		turn("", "7102")
		turn("", "7103")
		second := r.Messages[len(r.Messages)-4:]
		second[0].ToolCalls = append(second[0].ToolCalls, second[2].ToolCalls...)
		r.Messages = append(r.Messages[:len(r.Messages)-2], second[3])
	}
	result, prompt := say(t, template, r, "It is 17.")
	assert.Equal(t, "It is 17.", result.Text)
	assert.Regexp(t, `(?s)7101.*line7101.*7102.*line7102.*line7103`, prompt)
	assert.Equal(t, 2, strings.Count(prompt, "7103"))
	assert.NotRegexp(t, `<turn\|>\s*$|<\|im_end\|>\s*$`, prompt)

	m := openDecoder(t, cases.Scripted(t, template, 0, nil), nil)
	for name, schema := range cases.Schemas(t) {
		r := asking(decoder.Tool{Name: "a", Parameters: schema})
		r.MaxTokens = 1
		_, err := m.Generate(t.Context(), r)
		assert.NoError(t, err, name)
	}
}
