package models_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/tokenizer"
)

func inMemory(t *testing.T, dir string) fstest.MapFS {
	files := fstest.MapFS{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = &fstest.MapFile{}
			files[name].Data, err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// onlyStreams has files that cannot seek, as a zip archive's.
type onlyStreams struct{ fstest.MapFS }

func (s onlyStreams) Open(name string) (fs.File, error) {
	file, err := s.MapFS.Open(name)
	return struct{ fs.File }{file}, err
}

func TestAModelInAFileSystemGivesWhatItsFolderDoes(t *testing.T) {
	embed := func(m *encoder.Model, err error) [][]float32 {
		require.NoError(t, err)
		vectors, err := m.Embed(t.Context(), []string{"a time"})
		require.NoError(t, err)
		require.NoError(t, m.Close())
		return vectors
	}
	dir := cases.Dir(t, "embedding-gemma")
	for _, files := range []fs.FS{inMemory(t, dir), onlyStreams{inMemory(t, dir)}, os.DirFS(dir)} {
		assert.Equal(t, embed(encoder.Open(dir, nil)), embed(encoder.OpenFS(files, nil)))
	}
	_, err := encoder.OpenFS(inMemory(t, dir), &encoder.Options{Packed: filepath.Join(t.TempDir(), "packed")})
	assert.ErrorContains(t, err, "Packed")
	_, err = encoder.OpenFS(nil, nil)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	words, err := tokenizer.OpenFS(inMemory(t, dir))
	require.NoError(t, err)
	assert.Positive(t, words.Size())

	generate := func(m *decoder.Model, err error) decoder.Result {
		require.NoError(t, err)
		result, err := m.Generate(t.Context(), decoder.Request{Prompt: "a", MaxTokens: 3, NoSpeculation: true})
		require.NoError(t, err)
		require.NoError(t, m.Close())
		return result
	}
	for _, dir := range []string{cases.Dir(t, "llama"), cases.Dir(t, "qwen3-gguf")} {
		assert.Equal(t, generate(decoder.Open(dir, nil)), generate(decoder.OpenFS(inMemory(t, dir), nil)))
	}
}
