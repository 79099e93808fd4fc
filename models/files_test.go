package models_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

func TestAFileThatChangesWhileItIsOpenGivesNoOtherResult(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	callers := map[string]func(t *testing.T, dir, packed string) func() ([]float32, error){
		"mpnet": func(t *testing.T, dir, packed string) func() ([]float32, error) {
			openEncoder(t, dir, &encoder.Options{Packed: packed})
			m := openEncoder(t, dir, &encoder.Options{Packed: packed})
			return func() ([]float32, error) { return m.EmbedQuery(t.Context(), sentence) }
		},
		"llama": func(t *testing.T, dir, packed string) func() ([]float32, error) {
			openDecoder(t, dir, &decoder.Options{Packed: packed})
			m := openDecoder(t, dir, &decoder.Options{Packed: packed})
			return func() ([]float32, error) {
				result, err := m.Generate(t.Context(),
					decoder.Request{Prompt: sentence, MaxTokens: 2, Sampling: greedy})
				return result.LogProbs, err
			}
		},
	}
	for name, open := range callers {
		for _, file := range []string{"model.safetensors", "layers.packed"} {
			for _, change := range testkit.FileChanges {
				t.Run(fmt.Sprint(name, ", ", file, ", ", change.Name), func(t *testing.T) {
					dir := copyOf(t, cases.Dir(t, name))
					change.During(t, filepath.Join(dir, file), open(t, dir, filepath.Join(dir, "layers.packed")))
				})
			}
		}
	}
}

// A trigger acts once, when a log has some words.
type trigger struct {
	words string
	act   func()
	once  sync.Once
}

func (l *trigger) Write(p []byte) (int, error) {
	if strings.Contains(string(p), l.words) {
		l.once.Do(l.act)
	}
	return len(p), nil
}

func negated(t *testing.T, name string) string {
	return cases.Rewritten(t, name, func(tensor string, data []byte) {
		for i := 1; i < len(data) && strings.Contains(tensor, "down_proj"); i += 2 {
			data[i] ^= 0x80
		}
	})
}

func TestAPackedFileHasTheHashOfWhatWasPacked(t *testing.T) {
	request := decoder.Request{Prompt: sentence, MaxTokens: 4, Sampling: greedy}
	dir, other := copyOf(t, cases.Dir(t, "mistral")), negated(t, "mistral")
	want := generate(t, openDecoder(t, other, nil), request).LogProbs
	require.NotEqual(t, want, generate(t, openDecoder(t, dir, nil), request).LogProbs)
	// Open reads the settings after it has opened the weights, and before it hashes them. A large file keeps it there.
	padded := append(read(t, dir, "tokenizer.json"), bytes.Repeat([]byte(" "), 16<<20)...)
	testkit.Write(t, dir, "tokenizer.json", padded)
	replacement := testkit.Write(t, dir, "new", read(t, other, "model.safetensors"))
	time.Sleep(20 * time.Millisecond) // so that Open need not wait for the file system's clock

	opts := &decoder.Options{Packed: filepath.Join(t.TempDir(), "packed")}
	var renamed sync.WaitGroup
	renamed.Go(func() {
		time.Sleep(5 * time.Millisecond)
		assert.NoError(t, os.Rename(replacement, filepath.Join(dir, "model.safetensors")))
	})
	openDecoder(t, dir, opts)
	renamed.Wait()
	assert.Equal(t, want, generate(t, openDecoder(t, dir, opts), request).LogProbs)
}

func TestACheckpointThatIsOverwrittenWhileItLoadsIsNotPacked(t *testing.T) {
	dir, other := copyOf(t, cases.Dir(t, "mistral")), read(t, negated(t, "mistral"), "model.safetensors")
	opts := &decoder.Options{Packed: filepath.Join(t.TempDir(), "packed")}
	opts.Log = &trigger{words: "%", act: func() { testkit.Write(t, dir, "model.safetensors", other) }}
	_, err := decoder.Open(dir, opts)
	assert.ErrorContains(t, err, "model.safetensors")
	assert.NoFileExists(t, opts.Packed)
}

func TestATouchedCheckpointIsHashedOnce(t *testing.T) {
	const spare = 8 << 20
	dir := copyOf(t, cases.Dir(t, "mistral"))
	path := testkit.Write(t, dir, "model.safetensors",
		slices.Concat(read(t, dir, "model.safetensors"), make([]byte, spare)))
	opts := &decoder.Options{Packed: filepath.Join(t.TempDir(), "packed")}
	hashes := func() bool {
		before := testkit.ReadBytes(t)
		openDecoder(t, dir, opts)
		return testkit.ReadBytes(t)-before > spare
	}
	assert.Equal(t, []bool{true, false}, []bool{hashes(), hashes()})
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	assert.Equal(t, []bool{true, false}, []bool{hashes(), hashes()})
}
