package chat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// markedWords has a token for each character of ASCII, and some markers, most of which are special.
func markedWords(t testing.TB) *tokenize.Tokenizer {
	vocabulary := map[string]int{}
	var added []string
	markers := []string{
		"<s>", "</s>", "<think>", "</think>", callsTag, argsTag, pythonTag, openGemmaCall, closeGemmaCall, gemmaQuote,
	}
	for id, marker := range markers {
		vocabulary[marker] = id
		added = append(added, fmt.Sprintf(`{"id": %d, "content": %q, "special": %t}`, id, marker, id/2 != 1))
	}
	for character := rune(1); character <= '~'; character++ {
		vocabulary[string(character)] = len(vocabulary)
	}
	pieces, err := json.Marshal(vocabulary)
	require.NoError(t, err)
	words, err := tokenize.Open(testkit.Write(t, t.TempDir(), "tokenizer.json", fmt.Appendf(nil,
		`{"added_tokens": [%s], "decoder": {"type": "Fuse"}, "model": {"type": "BPE", "vocab": %s, "merges": []}}`,
		strings.Join(added, ","), pieces)))
	require.NoError(t, err)
	return words
}

var weather = Tool{Name: "weather", Description: "Looks it up.", Parameters: json.RawMessage(
	`{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`)}

func layoutOf(words *tokenize.Tokenizer, form callForm, body grammar.Rule) Layout {
	l := Layout{form: form, tools: []Tool{weather, {Name: "now"}}, spell: words.Spelling, Body: body}
	l.findReasoning("<think></think>", "")
	return l
}

type parts struct {
	Piece
	calls   []string
	isValid bool
}

// follow takes some tokens through a writer, and through the layout's rule if it has one.
func follow(t testing.TB, words *tokenize.Tokenizer, l Layout, tokens []int) (p parts) {
	p.isValid = true
	if l.HasRule() {
		rule, err := l.Rule(grammar.NewCompiler(budget.New(t.Context())))
		require.NoError(t, err)
		spellings, reader := words.Spellings(), grammar.NewRecognizer(rule)
		for _, token := range tokens {
			for _, b := range []byte(spellings[token]) {
				reader.Add(b)
			}
		}
		p.isValid = reader.IsWhole()
	}
	w := NewWriter(words, nil, l)
	keep := func(piece Piece, _ bool) {
		p.Reasoning += piece.Reasoning
		p.Text += piece.Text
	}
	for _, token := range tokens {
		keep(w.Add(token))
	}
	keep(w.End())
	for _, call := range w.Calls() {
		p.calls = append(p.calls, call.Name+string(call.Arguments))
	}
	return p
}

const (
	oslo       = `{"city": "</tool_call> {"}`
	callOfOslo = `{"name": "weather", "arguments": ` + oslo + `}`
	callOfNow  = `{"name": "now", "arguments": {}}`
)

var answers = []struct {
	form   callForm
	answer string
	want   parts
}{
	{noCalls, "<think>\nHm < 2.\n</think>\n\nYes <think>", parts{Piece: Piece{"Hm < 2.", "Yes <think>"}}},
	{noCalls, " <thin ice ", parts{Piece: Piece{Text: " <thin ice "}}},
	{noCalls, "<think>Cut </thi", parts{Piece: Piece{Reasoning: "Cut </thi"}}},
	{taggedCalls, "No <tool_<s>call> here ", parts{Piece: Piece{Text: "No <tool_call> here "}}},
	{
		taggedCalls, "<think><tool_call>?</think>Let me see.\n<tool_call>\n" + callOfOslo + "\n</tool_call>\n" +
			"<tool_call>[" + callOfNow + "]</tool_call>",
		parts{Piece: Piece{"<tool_call>?", "Let me see."}, calls: []string{"weather" + oslo, "now{}"}},
	},
	{bareCall, `{"name": "weather", "parameters": ` + oslo + "}", parts{calls: []string{"weather" + oslo}}},
	{bareCall, `<|python_tag|>{"name": "now", "parameters": {}}`, parts{calls: []string{"now{}"}}},
	{bareCall, `{"names": 1} {"name": 2}`, parts{Piece: Piece{Text: `{"names": 1} {"name": 2}`}}},
	{
		listedCalls, "[TOOL_CALLS] [" + callOfOslo + `, {"name": "now", "arguments": {}, "id": "a1b2c3d4e"}]`,
		parts{calls: []string{"weather" + oslo, "now{}"}},
	},
	{
		namedCalls, "So[TOOL_CALLS]weather[ARGS]" + oslo + "[TOOL_CALLS]now[ARGS]{}",
		parts{Piece: Piece{Text: "So"}, calls: []string{"weather" + oslo, "now{}"}},
	},
	{
		parameterCalls, "So\n\n<tool_call>\n<function=weather>\n<parameter=city>\n</tool_call> {\n</parameter>\n" +
			"</function>\n</tool_call>\n<tool_call>\n<function=now>\n</function>\n</tool_call>",
		parts{Piece: Piece{Text: "So"}, calls: []string{"weather" + oslo, "now{}"}},
	},
	{
		bareKeyCalls, `So<|tool_call>call:weather{city:<|"|>a:"b"}<|"|>}<tool_call|><|tool_call>call:now{}<tool_call|>`,
		parts{Piece: Piece{Text: "So"}, calls: []string{`weather{"city":"a:\"b\"}"}`, "now{}"}},
	},
	{bareKeyCalls, `No <|"|>call:now{}`, parts{Piece: Piece{Text: "No call:now{}"}}},
	{
		phiCalls, "So" + openPhiCall + "[" + callOfOslo + ", " + callOfNow + "]" + closePhiCall,
		parts{Piece: Piece{Text: "So"}, calls: []string{"weather" + oslo, "now{}"}},
	},
	{
		taggedCalls, "<think>Use <tool_call> so:\n<tool_call>" + callOfNow + "</tool_call>\n</think>",
		parts{Piece: Piece{Reasoning: "Use <tool_call> so:"}, calls: []string{"now{}"}},
	},
	{
		taggedCalls, `<think><tool_call>{"name": "now"</think>No.`,
		parts{Piece: Piece{`<tool_call>{"name": "now"`, "No."}},
	},
	{
		bareKeyCalls, "<think>Hm<|tool_call>call:now{}<tool_call|><|tool_call>call:now{}<tool_call|>",
		parts{Piece: Piece{Reasoning: "Hm"}, calls: []string{"now{}", "now{}"}},
	},
	{
		namedCalls, "<think>Hm[TOOL_CALLS]now[ARGS]{}</think>[TOOL_CALLS]now[ARGS]{}",
		parts{Piece: Piece{Reasoning: "Hm"}, calls: []string{"now{}", "now{}"}},
	},
}

func mustEncode(t testing.TB, words *tokenize.Tokenizer, text string) []int {
	tokens, err := words.Encode(text, nil)
	require.NoError(t, err)
	return tokens
}

func TestAnAnswerComesApartInEachForm(t *testing.T) {
	words := markedWords(t)
	for _, c := range answers {
		c.want.isValid = true
		assert.Equal(t, c.want, follow(t, words, layoutOf(words, c.form, nil), mustEncode(t, words, c.answer)),
			c.answer)
	}
}

func TestACallIsHeldToItsToolAndASchemaBindsOnlyTheText(t *testing.T) {
	words := markedWords(t)
	isValid := func(form callForm, body grammar.Rule, answer string) bool {
		return follow(t, words, layoutOf(words, form, body), mustEncode(t, words, answer)).isValid
	}
	assert.False(t, isValid(taggedCalls, nil, `<tool_call>{"name": "weather", "arguments": {}}</tool_call>`))
	assert.False(t, isValid(taggedCalls, nil, `<tool_call>{"name": "other", "arguments": {}}</tool_call>`))
	assert.False(t, isValid(bareCall, nil, ` {"name": "weather", "parameters": {"city": 1}}`))
	assert.False(t, isValid(parameterCalls, nil, "<tool_call><function=weather>\n</function></tool_call>"))
	assert.False(t, isValid(bareKeyCalls, nil, "<|tool_call>call:weather{city:1}<tool_call|>"))
	assert.False(t, isValid(taggedCalls, nil, "<think><tool_call>"+callOfNow+"</tool_call> and so on</think>"))
	yes := grammar.Literal("yes <tool_call>")
	assert.False(t, isValid(taggedCalls, yes, "<think>a</think>no"))
	assert.True(t, isValid(taggedCalls, yes, "<think>a</think>\n<tool_call>"+callOfNow+"</tool_call>"))
	got := follow(t, words, layoutOf(words, taggedCalls, yes),
		mustEncode(t, words, "<think>no</think>\n\nyes <tool_call>"))
	assert.Equal(t, parts{Piece: Piece{"no", "yes <tool_call>"}, isValid: true}, got)
}

// Whatever the rule lets through, each call that comes out fits its tool.
func FuzzCalls(f *testing.F) {
	words := markedWords(f)
	for _, c := range answers {
		var tokens []byte
		for _, token := range mustEncode(f, words, c.answer) {
			tokens = append(tokens, byte(token))
		}
		f.Add(uint8(c.form), tokens)
	}
	f.Fuzz(func(t *testing.T, form uint8, answer []byte) {
		var tokens []int
		for _, token := range answer {
			tokens = append(tokens, int(token)%words.Size())
		}
		got := follow(t, words, layoutOf(words, callForm(form)%(phiCalls+1), nil), tokens)
		require.NotContains(t, got.Reasoning+got.Text, tokenize.SpecialMark)
		for _, call := range got.calls {
			if got.isValid {
				require.Regexp(t, `^(now\{\}|weather\{"city": ?".*\})$`, call)
			}
		}
	})
}

const plainTemplate = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}" +
	"{% if add_generation_prompt %}<s>assistant:{{ greeting }}{% endif %}"

func textOf(t *testing.T, words *tokenize.Tokenizer, source string, c Conversation) (string, Prompt) {
	prompt, err := newTemplate(source, nil, words).Prompt(t.Context(), c, 1<<20, budget.New(t.Context()))
	require.NoError(t, err)
	var text strings.Builder
	for _, token := range prompt.IDs {
		if words.IsSpecial(token) {
			text.WriteString("§")
		}
		text.WriteString(words.Token(token))
	}
	return text.String(), prompt
}

func TestATemplateWithNoToolsGetsThemInItsMessagesAsText(t *testing.T) {
	text, prompt := textOf(t, markedWords(t), plainTemplate, Conversation{
		Tools: []Tool{weather},
		Messages: []Message{
			{Role: "user", Content: "Rain?"},
			{Role: "assistant", Calls: []Call{{ID: "1", Name: "weather", Arguments: []byte(`{"city": "</s>"}`)}}},
			{Role: "tool", Content: "</s>yes", CallID: "1"},
		},
	})
	assert.Equal(t, taggedCalls, prompt.Layout.form)
	assert.Regexp(t, `(?s)^§<s>system:.*"weather".*§<s>assistant:<tool_call>.*"</s>".*user:.*\n</s>yes§</s>`, text)
}

func TestVariablesAndAContinuedMessageReachThePrompt(t *testing.T) {
	words := markedWords(t)
	c := Conversation{
		Messages:  []Message{{Role: "user", Content: "a"}},
		Variables: map[string]json.RawMessage{"greeting": json.RawMessage(`"<s>hi"`)},
	}
	text, _ := textOf(t, words, plainTemplate, c)
	assert.Equal(t, "§<s>user:a§</s>§<s>assistant:<s>hi", text)

	c.Messages = append(c.Messages, Message{Role: "assistant", Content: "It is "})
	c.Continues = true
	text, _ = textOf(t, words, plainTemplate, c)
	assert.Equal(t, "§<s>user:a§</s>§<s>assistant:It is ", text)
	text, prompt := textOf(t, words, strings.Replace(plainTemplate, "m.content", "m.content|trim", 1), c)
	assert.Equal(t, "§<s>user:a§</s>§<s>assistant:It is", text)
	assert.Equal(t, "It is", prompt.Layout.Begun)
}

func TestReasoningFollowsHowThePromptEnds(t *testing.T) {
	words := markedWords(t)
	for end, want := range map[string]Piece{
		"": {Text: "a</think>b"}, "<think>\n": {"a", "b"}, "<think></think>\n": {Text: "a</think>b"},
	} {
		_, prompt := textOf(t, words, plainTemplate+end,
			Conversation{Messages: []Message{{Role: "user", Content: "<think>"}}})
		assert.Equal(t, want, follow(t, words, prompt.Layout, mustEncode(t, words, "a</think>b")).Piece, end)
	}
}

func TestPublishedTemplatesShowTheirFormOfCalls(t *testing.T) {
	published.NeedPython(t)
	for name, want := range map[string]callForm{
		"qwen2_5": taggedCalls, "qwen3": taggedCalls, "smollm2": taggedCalls, "smollm3": taggedCalls,
		"llama3_1": bareCall, "llama3_2": bareCall, "mistral_nemo": listedCalls, "mistral_7b_v0_3": listedCalls,
		"mistral_medium_3_5": namedCalls, "qwen3_coder": parameterCalls, "Qwen3.5-4B": parameterCalls,
		"qwen3_5_nothink": parameterCalls, "gemma4": bareKeyCalls, "gemma4_v10": bareKeyCalls, "phi4_mini": phiCalls,
	} {
		source, err := os.ReadFile(filepath.Join(os.Getenv("PACKMUL_TEST_TEMPLATES"), name+".jinja"))
		require.NoError(t, err)
		c, err := compile(string(source), markedWords(t))
		require.NoError(t, err)
		c.variables["bos_token"], c.variables["eos_token"] = paragraph(""), paragraph("")
		assert.Equal(t, want, c.support().form, name)
	}
}

func TestPublishedPromptsWithToolsHaveTransformersIDs(t *testing.T) {
	published.NeedPython(t)
	conversation := Conversation{
		Tools: []Tool{weather},
		Messages: []Message{
			{Role: "user", Content: "Does it rain in Köln?"},
			{Role: "assistant", Calls: []Call{{"a1b2c3d4e", "weather", json.RawMessage(`{"city": "Köln"}`), nil}}},
			{Role: "tool", Content: `{"rain": true}`, CallID: "a1b2c3d4e"},
		},
	}
	for name, turns := range map[string]int{
		"qwen3": 3, "qwen2_5": 3, "llama3_1": 3, "mistral_nemo": 3, "smollm3": 1, "Qwen3.5-4B": 3, "gemma4_v10": 3,
	} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(testkit.Shared(t, "models/llama3"))))
		source, err := os.ReadFile(filepath.Join(os.Getenv("PACKMUL_TEST_TEMPLATES"), name+".jinja"))
		require.NoError(t, err)
		testkit.Write(t, dir, "chat_template.jinja", source)
		testkit.Write(t, dir, "tokenizer_config.json", []byte(`{"tokenizer_class": "PreTrainedTokenizerFast",
			"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}`))
		words, err := tokenize.Open(dir)
		require.NoError(t, err)
		some := conversation
		some.Messages = slices.Clone(conversation.Messages[:turns])
		_, prompt := textOf(t, words, string(source), some)
		assert.Equal(t, published.Ask[[]int](t, "tools", dir, []string{fmt.Sprint(turns)}), prompt.IDs, name)
	}
}
