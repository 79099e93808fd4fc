// These tests use the models as a program does, through their public packages alone.
package models_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

const sentence = "once upon a time"

var greedy = &decoder.Sampling{}

func openEncoder(t *testing.T, dir string, opts *encoder.Options) *encoder.Model {
	m, err := encoder.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func openDecoder(t *testing.T, dir string, opts *decoder.Options) *decoder.Model {
	m, err := decoder.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func embed(t *testing.T, m *encoder.Model, text string) []float32 {
	vectors, err := m.Embed(t.Context(), []string{text})
	require.NoError(t, err)
	return vectors[0]
}

func generate(t *testing.T, m *decoder.Model, r decoder.Request) decoder.Result {
	result, err := m.Generate(t.Context(), r)
	require.NoError(t, err)
	return result
}

// copyOf returns a new folder with the files of some others.
func copyOf(t *testing.T, dirs ...string) string {
	copied := t.TempDir()
	for _, dir := range dirs {
		_ = os.Remove(filepath.Join(copied, "expected.jsonl")) // the last one's counts
		require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	}
	return copied
}

func read(t *testing.T, path ...string) []byte {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return content
}
