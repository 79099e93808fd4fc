package decoder

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/schemas"
	"github.com/packmul/packmul/internal/testing/testkit"
)

// withSpelling returns a copy of a fixture whose few tokens are the characters of JSON, with a template for calls.
func withSpelling(t *testing.T, name string) string {
	dir := cases.Copy(t, name)
	vocabulary := map[string]int{"<a>": 0, "<b>": 1, "<c>": 2, "<d>": 3}
	for _, r := range `abcdefghijklmnopqrstuvwxyz0123456789{}[]<>/_":,ĠĊ` {
		vocabulary[string(r)] = len(vocabulary)
	}
	listed, err := json.Marshal(vocabulary)
	require.NoError(t, err)
	const bytes = `{"type": "ByteLevel", "add_prefix_space": false}`
	testkit.Write(t, dir, "tokenizer.json", fmt.Appendf(nil, `{"pre_tokenizer": %s, "decoder": %[1]s,
		"model": {"type": "BPE", "vocab": %s, "merges": []}}`, bytes, listed))
	testkit.Write(t, dir, "tokenizer_config.json", []byte(`{"tokenizer_class": "PreTrainedTokenizerFast"}`))
	testkit.Write(t, dir, "chat_template.jinja", []byte(`{% for tool in tools %}{{ tool.function.name }}{% endfor %}
		{%- for m in messages %}{{ m.content }}{% for call in m.tool_calls -%}
		<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}{% endfor %}`))
	return dir
}

func TestEveryFamilyFollowsASchemaAndCallsATool(t *testing.T) {
	schema := json.RawMessage(`{"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"],
		"additionalProperties": false}`)
	for i, name := range cases.Recent {
		t.Run(name, func(t *testing.T) {
			m := mustOpen(t, withSpelling(t, name),
				&Options{Int16Math: i%2 == 1 && os.Getenv("PACKMUL_BACKEND") != "onednn"})
			schemas.Validate(t, schema, mustGenerate(t, m, Request{Prompt: "once", Schema: schema, MaxTokens: 40}).Text)

			r := ask("once", 100)
			r.Tools, r.MustCall = []Tool{{Name: "set", Parameters: schema}}, true
			calls := mustGenerate(t, m, r).ToolCalls
			require.NotEmpty(t, calls)
			schemas.Validate(t, schema, string(calls[0].Arguments))
		})
	}
}

func TestOnlyTheTextModelOfAFolderIsRun(t *testing.T) {
	for name, image := range map[string]int{"gemma3-media": 80, "gemma4": 80, "qwen3.5": 79} {
		_, err := mustOpen(t, cases.Dir(t, name), nil).Generate(t.Context(), Request{PromptIDs: []int{5, image}})
		assert.ErrorContains(t, err, "an image", name)
	}
}

func TestARecurrenceReusesTheStartOfAnEarlierPrompt(t *testing.T) {
	m, shared := mustOpen(t, cases.Dir(t, "qwen3.5"), nil), slices.Repeat([]int{5, 9, 7}, 50)
	ask := func(start []int, end ...int) Result {
		return mustGenerate(t, m, Request{PromptIDs: slices.Concat(start, end), MaxTokens: 5, IgnoreEnd: true})
	}
	first := ask(shared, 11, 12)
	nextTurn := ask(slices.Concat(first.PromptIDs, first.IDs), 13)
	assert.GreaterOrEqual(t, nextTurn.Reused, len(first.PromptIDs))
	ask(shared, 14, 15) // which shows where prompts part
	assert.Equal(t, 128, ask(shared, 16, 17).Reused, "the whole blocks that they share")
}

// The fixture's first context has 20 tokens.
func TestUnderLongRoPEEachTokenIsThatOfAFreshPrompt(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	m := mustOpen(t, cases.Dir(t, "phi4-mini"), nil)
	whole := mustGenerate(t, m, Request{PromptIDs: []int{0, 5, 9}, MaxTokens: 30, IgnoreEnd: true})
	for i := range whole.IDs {
		prompt := slices.Concat(whole.PromptIDs, whole.IDs[:i])
		next := mustGenerate(t, m, Request{PromptIDs: prompt, MaxTokens: 1, IgnoreEnd: true})
		require.Equal(t, whole.LogProbs[i], next.LogProbs[0], "after %d tokens", len(prompt))
	}
}
