// Package cases gives tests their models, and what the reference makes of them.
package cases

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
)

// Line is one line of a model's expected.jsonl.
type Line struct {
	Text      string    `json:"text"`
	Prompt    string    `json:"prompt"`
	PromptIDs []int     `json:"prompt_ids"`
	IDs       []int     `json:"ids"`
	LogProbs  []float32 `json:"log_probs"`
	Logits    []float32 `json:"logits"`
	Embedding []float32 `json:"embedding"`
	Query     []float32 `json:"query"`
	Document  []float32 `json:"document"`
}

// Each runs a test on each named model. Those in models/testdata are always there, and the others are optional.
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

// Recent are the decoders that make_recent.py writes.
var Recent = []string{
	"smollm3", "phi4-mini", "qwen3-moe", "qwen3.5", "qwen3.5-moe", "gemma3-media", "gemma4", "gemma4-moe",
}

// optional are the models in the data folder beside the checkout.
var optional = []string{"bert", "llama2", "llama3", "qwen3"}

// Dir returns a model's folder. It skips the test only for an optional one.
func Dir(t testing.TB, name string) string {
	if slices.Contains(optional, name) {
		return testkit.Shared(t, "models/"+name)
	}
	dir := filepath.Join(testkit.Root(t), "models", "testdata", name)
	require.DirExists(t, dir)
	return dir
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

// Copy returns a copy of a model's folder, for a test to change.
func Copy(t *testing.T, name string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(Dir(t, name))))
	return dir
}

// Changed returns a copy of a model's folder, in one of whose files some text is replaced.
func Changed(t *testing.T, name, file, old, replacement string) string {
	dir := Copy(t, name)
	content, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	require.Contains(t, string(content), old)
	testkit.Write(t, dir, file, []byte(strings.Replace(string(content), old, replacement, 1)))
	return dir
}

// Rewritten returns a copy of a model's folder, in whose model.safetensors change has had each tensor's bytes.
func Rewritten(t *testing.T, name string, change func(tensor string, data []byte)) string {
	dir := Copy(t, name)
	content, err := os.ReadFile(filepath.Join(dir, "model.safetensors"))
	require.NoError(t, err)
	end := 8 + binary.LittleEndian.Uint64(content)
	var header map[string]struct {
		Offsets [2]uint64 `json:"data_offsets"`
	}
	require.NoError(t, json.Unmarshal(content[8:end], &header))
	for tensor, entry := range header {
		change(tensor, content[end+entry.Offsets[0]:end+entry.Offsets[1]])
	}
	testkit.Write(t, dir, "model.safetensors", content)
	return dir
}

// Renamed returns a copy of a model's folder, whose tensors have other names.
func Renamed(t *testing.T, name string, rename func(string) string) string {
	dir := Copy(t, name)
	content, err := os.ReadFile(filepath.Join(dir, "model.safetensors"))
	require.NoError(t, err)
	end := 8 + binary.LittleEndian.Uint64(content)
	var header map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(content[8:end], &header))
	delete(header, "__metadata__")
	renamed := map[string]json.RawMessage{}
	for tensor, entry := range header {
		renamed[rename(tensor)] = entry
	}
	text, err := json.Marshal(renamed)
	require.NoError(t, err)
	testkit.Write(t, dir, "model.safetensors", checkpoint.RawSafetensors(string(text), content[end:]))
	return dir
}

// Poisoned returns a copy of a model of 16 bfloat16 values a token, in which one token's embedding has a NaN.
func Poisoned(t *testing.T, name string, token int) string {
	return Rewritten(t, name, func(tensor string, data []byte) {
		if strings.HasSuffix(tensor, "word_embeddings.weight") || strings.HasSuffix(tensor, "embed_tokens.weight") {
			copy(data[32*token:], "\xc0\x7f")
		}
	})
}

// Schemas returns what pydantic, zod and Go's two generators emit for some types, by name.
func Schemas(t *testing.T) (all map[string]json.RawMessage) {
	for _, generator := range []string{"pydantic", "zod", "go"} {
		text, err := os.ReadFile(filepath.Join(Dir(t, "schemas"), generator+".json"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &all))
	}
	return all
}
