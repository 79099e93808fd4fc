package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/cmd/packmul/internal/npy"
	"github.com/packmul/packmul/internal/testing/cases"
)

func TestJSONLinesGiveWhatPlainLinesDo(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback") // oneDNN's last bits depend on how the lines fall into batches
	for want, args := range map[string][]string{
		`^\[-?\d`:                    {"embed", cases.Dir(t, "mpnet")},
		`^\{"label":"LABEL_\d"`:      {"classify", cases.Dir(t, "mpnet-classifier")},
		`"scores":\{"x":.*"y z":`:    {"classify", cases.Dir(t, "heads/bert-entailment"), "-labels", "x, y z"},
		`\{"label":"...","text":".+`: {"entities", cases.Dir(t, "heads/bert-entities")},
	} {
		plain, log, status := piped(t, "once upon a time there were\n\"a\"\n", args...)
		require.Zero(t, status, log)
		assert.Regexp(t, want, plain)
		lines := "\ufeff{\"id\": 1, \"body\": \"once upon a time there were\"}\r\n\r\n\"\\\"a\\\"\""
		got, log, _ := piped(t, lines, append(args, "-jsonl", "-field", "body")...)
		assert.Equal(t, plain, got, log)
	}
}

func TestABadLineIsNamedAndLeavesNoFile(t *testing.T) {
	for _, name := range []string{"out.npy", "out.jsonl"} {
		for _, bad := range []string{`{"text": 1}`, `{"text": "a"`, "null", "plain"} {
			dir := t.TempDir()
			args := []string{"embed", cases.Dir(t, "mpnet"), "-jsonl", "-output", filepath.Join(dir, name)}
			_, log, status := piped(t, "\"a\"\n\n"+bad, args...)
			assert.Equal(t, 1, status)
			assert.Contains(t, log, "line 3: ")
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left)
		}
	}
}

func TestEmbedWritesNPY(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.npy")
	texts := strings.Repeat("a\nonce\n", 300)
	lines, _, _ := piped(t, texts, "embed", cases.Dir(t, "mpnet"))
	_, log, status := piped(t, texts, "embed", cases.Dir(t, "mpnet"), "-output", path)
	require.Zero(t, status, log)
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	reader, err := npy.Open(file)
	require.NoError(t, err)
	assert.Equal(t, []int{600, 16}, reader.Shape())
	got := make([]float32, 600*16)
	require.NoError(t, reader.ReadRows(got))
	assert.InDeltaSlice(t, cases.Parse[[]float32](t, lines)[599], got[599*16:], 1e-5)
}
