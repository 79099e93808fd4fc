// Package cases gives the examples' tests their models, and what the reference makes of them.
package cases

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
)

// Line is one line of a model's expected.jsonl.
type Line struct {
	Text      string    `json:"text"`
	Prompt    string    `json:"prompt"`
	PromptIDs []int     `json:"prompt_ids"`
	IDs       []int     `json:"ids"`
	Embedding []float32 `json:"embedding"`
}

// Each runs a test on each named model. Those in examples/testdata are always there, and the others are optional.
func Each(t *testing.T, names []string, test func(t *testing.T, dir string, expected []Line)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			dir := Dir(t, name)
			content, err := os.ReadFile(filepath.Join(dir, "expected.jsonl"))
			require.NoError(t, err)
			test(t, dir, Parse[Line](t, string(content)))
		})
	}
}

// Dir returns a model's folder, or skips the test.
func Dir(t testing.TB, name string) string {
	dir := filepath.Join(testkit.Root(t), "examples", "testdata", name)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	return testkit.Shared(t, "models/"+name)
}

// Parse reads a JSON value from each line, of which there must be some.
func Parse[T any](t *testing.T, text string) (values []T) {
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	require.NotEmpty(t, values)
	return values
}

// Changed returns a copy of a model's folder, in one of whose files some text is replaced.
func Changed(t *testing.T, name, file, old, replacement string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(Dir(t, name))))
	content, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	require.Contains(t, string(content), old)
	testkit.Write(t, dir, file, []byte(strings.Replace(string(content), old, replacement, 1)))
	return dir
}
