package main

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
)

func piped(t *testing.T, input string, args ...string) (stdout, stderr string, status int) {
	var out, log strings.Builder
	status = dispatch(t.Context(), args, strings.NewReader(input), &out, &log)
	return out.String(), log.String(), status
}

func TestEmbedFollowsItsFlags(t *testing.T) {
	cases.Each(t, []string{"nomic-bert"}, func(t *testing.T, dir string, expected []cases.Line) {
		line := expected[0]
		for flags, want := range map[string][]float32{"": line.Embedding, "-as query": line.Query, "-as document -dimensions 4 -cpu-strict 1 -threads 1": line.Document[:4]} {
			out, log, status := piped(t, "\ufeff"+line.Text+"\r\n\r\n", append([]string{"embed", dir}, strings.Fields(flags)...)...)
			require.Zero(t, status, log)
			got := cases.Parse[[]float32](t, out)
			require.Len(t, got, 2)
			assert.InDeltaSlice(t, want, got[0], 1e-4)
		}
	})
}

func TestEmbedWritesTheLinesBeforeABadOne(t *testing.T) {
	const unknown = 3
	dir := cases.Poisoned(t, "mpnet", unknown)
	for line, want := range map[string]string{"ж": "not finite", "a\rb\rc": "carriage return", "\xff": "not UTF-8", "a\x00": "NUL"} {
		out, log, status := piped(t, strings.Repeat("a\n", 20)+line+strings.Repeat("\na", 979), "embed", dir)
		assert.Equal(t, 1, status)
		assert.Regexp(t, "line 21: .*"+want, log)
		assert.Len(t, cases.Parse[[]float32](t, out), 20)
	}
}

func TestRerankSortsItsLines(t *testing.T) {
	cases.Each(t, []string{"bert-reranker"}, func(t *testing.T, dir string, expected []cases.Line) {
		lines := []cases.Line{expected[0], expected[2], expected[3]}
		input := lines[0].Text + "\n" + lines[1].Text + "\n" + lines[2].Text
		out, log, status := piped(t, input, "rerank", "-top", "2", dir, lines[0].Prompt)
		require.Zero(t, status, log)
		slices.SortFunc(lines, func(a, b cases.Line) int { return cmp.Compare(b.Logits[0], a.Logits[0]) })
		got := cases.Parse[ranked](t, out)
		require.Len(t, got, 2)
		for i, one := range got {
			assert.Equal(t, lines[i].Text, one.Text)
			assert.InDelta(t, lines[i].Logits[0], one.Score, 1e-4)
		}
		_, log, _ = piped(t, input, "embed", dir)
		assert.Contains(t, log, "reranker")
	})
}

func TestChatAnswersAPipeAndKeepsAPackedFile(t *testing.T) {
	cache := newUserCache(t)
	args := []string{"chat", cases.Dir(t, "llama"), "-n", "9"}
	want, log, status := piped(t, "Once\nupon", append(args, "-no-packed")...)
	require.Zero(t, status, log)
	assert.NoDirExists(t, filepath.Join(cache, "packmul"))
	for _, writes := range []bool{true, false} {
		got, log, _ := piped(t, "\ufeffOnce\r\nupon\r\n", args...)
		assert.Equal(t, want, got)
		assert.Contains(t, log, "kept in "+cache)
		assert.Equal(t, writes, strings.Contains(log, "writing"))
	}
}

func TestChatKeepsToASchemaOrFails(t *testing.T) {
	schema := testkit.Write(t, t.TempDir(), "schema.json", []byte("\ufeff{\"const\":\r\n[\"rain\"]}\r\n"))
	args := []string{"chat", cases.Dir(t, "qwen2-window"), "-no-packed", "-schema", schema}
	got, log, status := piped(t, "Once", args...)
	require.Zero(t, status, log)
	assert.Equal(t, "[\"rain\"]\n", got)
	_, log, status = piped(t, "Once", append(args, "-n", "2")...)
	assert.Equal(t, 1, status)
	assert.Contains(t, log, "does not fit the schema")
}

// An interrupter presses Ctrl-C at the first token that it is shown.
type interrupter struct {
	signals chan<- os.Signal
	once    sync.Once
}

func (i *interrupter) Write(p []byte) (int, error) {
	i.once.Do(func() { i.signals <- os.Interrupt })
	return len(p), nil
}

func TestAnInterruptStopsTheAnswerAndKeepsTheConversation(t *testing.T) {
	model, err := decoder.Open(cases.Dir(t, "mistral"), &decoder.Options{Context: 1 << 20})
	require.NoError(t, err)
	defer func() { assert.NoError(t, model.Close()) }()
	signals := make(chan os.Signal)
	c := &conversation{model: model, request: decoder.Request{IgnoreEnd: true}}
	for _, message := range []string{"Once", "upon"} {
		c.in = &invocation{ctx: t.Context(), stdin: strings.NewReader(message + "\r"), stdout: &interrupter{signals: signals}, stderr: io.Discard}
		require.NoError(t, c.talk(signals))
	}
	require.Len(t, c.request.Messages, 4)
	assert.Equal(t, decoder.Message{Role: "user", Content: "upon"}, c.request.Messages[2])
	c.in.stdin = strings.NewReader("/clear\r")
	require.NoError(t, c.talk(signals))
	assert.Empty(t, c.request.Messages)
}
