package chat

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/jinja"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// The control tokens of wordsWith are special, added, and added but found only after normalizing.
var controls = []string{"<s>", "<tool>", "<user>"}

// wordsWith returns a tokenizer of single characters, whose merges can also spell the control tokens.
func wordsWith(t testing.TB, normalizer string) *tokenize.Tokenizer {
	vocabulary := map[string]int{"<s>": 0, "<tool>": 1, "<user>": 2, "<s": 3, "\n\n": 4}
	for character := ' '; character <= '~'; character++ {
		vocabulary[string(character)] = len(vocabulary)
	}
	pieces, err := json.Marshal(vocabulary)
	require.NoError(t, err)
	words, err := tokenize.Open(testkit.Write(t, t.TempDir(), "tokenizer.json", fmt.Appendf(nil, `{
		"added_tokens": [
			{"id": 0, "content": "<s>", "special": true}, {"id": 1, "content": "<tool>", "normalized": false},
			{"id": 2, "content": "<user>", "normalized": true}, {"id": 4, "content": "\n\n", "normalized": false}],
		"normalizer": %s, "model": {"type": "BPE", "vocab": %s, "merges": ["< s", "<s >"]}}`, normalizer, pieces)))
	require.NoError(t, err)
	return words
}

func promptOf(t *testing.T, words *tokenize.Tokenizer, source string, contents ...string) ([]int, error) {
	var conversation Conversation
	for _, content := range contents {
		conversation.Messages = append(conversation.Messages, Message{Role: "user", Content: content})
	}
	prompt, err := newTemplate(source, nil, words).Prompt(t.Context(), conversation, 10_000, budget.New(t.Context()))
	return prompt.IDs, err
}

// Each of these does something to the text at @, and writes no control token of its own.
var changes = []string{
	"@|trim", "@|lower", "@|upper|lower", "@|title|lower", "@|tojson",
	"@|string", "@|safe", "@[1:]", "@[:-1]", "@[::-1]",
	"@|reverse", "@|list|join", "@.split()|join", "@.split('x')|join", "@|replace('x', '')", "@.replace('[', '<')",
	"'<' ~ @", "@ ~ '>'", "'<%s>' % @", "'<{}'.format(@)", "@ * 2", "[@]|string", "{@: 1}|list|first", "@|indent(0)",
	"@ ~ messages[1].content", "@.partition('x')|first", "@|list|sort|join", "@.splitlines()|join", "same(@)",
	"@|list|unique|join", "@.strip('x')", "strftime_now(@)", "@|default('')", "@.removeprefix('x')",
}

func TestACallersTextNeverBecomesAControlToken(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := func() (s string) {
		for range 1 + random.IntN(4) {
			s += pick("<s>", "<tool>", "<user>", "<USER>", "＜user＞", "<",
				">", "s", "user", "to", "ol", "x", " ", "[", ">s<", "\n")
		}
		return s
	}
	for _, normalizer := range []string{
		"null", `{"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]}`,
	} {
		words := wordsWith(t, normalizer)
		for range 1500 {
			expression := "messages[0].content"
			for range random.IntN(4) {
				expression = strings.Replace(pick(changes...), "@", "("+expression+")", 1)
			}
			source := "{% macro same(s) %}{{ s }}{% endmacro %}<s><user>{{ " +
				expression + " }}{{ messages[1].content }}<tool><user>"
			contents := []string{text(), text()}
			ids, err := promptOf(t, words, source, contents...)
			if err != nil {
				require.ErrorContains(t, err, "not supported")
				continue
			}
			got := slices.DeleteFunc(ids, func(id int) bool { return id >= len(controls) })
			require.Equal(t, []int{0, 2, 1, 2}, got, "%s on %q", expression, contents)
		}
	}
}

func TestOnlyWhatTheTemplateWritesIsAControlToken(t *testing.T) {
	words := wordsWith(t, "null")
	ids, err := promptOf(t, words, "{{ '<' + messages[0].role + '>' }}\n\n{{ messages[0].content }}", "<tool>\n\n")
	require.NoError(t, err)
	assert.Equal(t, []int{2, 4, 1, 4}, ids)
}

func TestATemplateThatFailsIsAnError(t *testing.T) {
	for source, want := range map[string]string{
		"{{ raise_exception('no') }}": "says: no", "{% if": "cannot be read", "": "no chat template",
	} {
		_, err := promptOf(t, wordsWith(t, "null"), source, "a")
		assert.ErrorContains(t, err, want)
	}
}

func TestAStopStringIsFoundWithAndWithoutSpecialTokens(t *testing.T) {
	words := wordsWith(t, "null")
	ids, err := words.Encode("a<s>b", nil)
	require.NoError(t, err)
	for stop, want := range map[string]string{
		"never": "a b", "<s>": "a", "a<s> b": "", "s> b": "a b", "a b": "", "<s>c": "a b",
	} {
		w, hasStopped := NewWriter(words, []string{stop}, Layout{}), false
		whole := ""
		for i := 0; i < len(ids) && !hasStopped; i++ {
			var piece Piece
			piece, hasStopped = w.Add(ids[i])
			whole += piece.Text
		}
		assert.Equal(t, want, whole, stop)
		assert.Equal(t, want != "a b", hasStopped, stop)
	}
}

// TestPublishedTemplatesGiveTransformersText takes those that scripts/published-templates.sh has put in a folder.
func TestPublishedTemplatesGiveTransformersText(t *testing.T) {
	published.NeedPython(t)
	dir := os.Getenv("PACKMUL_TEST_TEMPLATES")
	require.NotEmpty(t, dir, "make test-models sets PACKMUL_TEST_TEMPLATES")
	answer := published.Ask[struct {
		Variables map[string]map[string]json.RawMessage
		Texts     map[string]map[string]*string // nil: an error
	}](t, "templates", dir, nil)
	require.Greater(t, len(answer.Texts), 100)
	texts := 0
	for name, byChat := range answer.Texts {
		source, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		for chat, want := range byChat {
			got, err := renderJSON(t, string(source), answer.Variables[chat])
			if want == nil {
				assert.Error(t, err, "%s on %s", name, chat)
			} else if assert.NoError(t, err, "%s on %s", name, chat) {
				assert.Equal(t, *want, got.String, "%s on %s", name, chat)
				texts++
			}
		}
	}
	t.Logf("%d templates give %d texts, and fail wherever transformers does", len(answer.Texts), texts)
}

func renderJSON(t *testing.T, source string, members map[string]json.RawMessage) (jinja.Text, error) {
	variables := map[string]jinja.Value{}
	for name, member := range members {
		var err error
		variables[name], err = jinja.FromJSON(member, budget.New(t.Context()))
		require.NoError(t, err)
	}
	template, err := jinja.Parse(source)
	if err != nil {
		return jinja.Text{}, err
	}
	return template.Render(budget.New(t.Context()), variables)
}

// BenchmarkMessages gives how much longer ten times the messages take.
func BenchmarkMessages(b *testing.B) {
	source, err := os.ReadFile(filepath.Join(cases.Dir(b, "llama"), "chat_template.jinja"))
	require.NoError(b, err)
	template := newTemplate(string(source), nil, wordsWith(b, "null"))
	render := func(count int) func() {
		conversation := Conversation{
			Messages: slices.Repeat([]Message{{Role: "user", Content: "Why does it rain?"}}, count),
		}
		return func() {
			_, err := template.Prompt(b.Context(), conversation, 1<<30, budget.New(b.Context()))
			require.NoError(b, err)
		}
	}
	b.ReportMetric(testkit.TimeRatio(b, render(10_000), render(1000)), "×")
}
