package transformer

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func load(t *testing.T, name string, opts checkpoint.Options) *Model {
	return loadFrom(t, cases.Dir(t, name), opts)
}

// loadFrom gives a decoder its head.
func loadFrom(t *testing.T, dir string, opts checkpoint.Options) *Model {
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	opts.Generates = folder.IsLanguageModel(c.Folder.Settings(folder.Config))
	m, err := Load(c, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func someTokens(count int) []int {
	tokens := make([]int, count)
	for i := range tokens {
		tokens[i] = 4 + i*i%61
	}
	return tokens
}

func resultOf(t *testing.T, m *Model, s Sequence) []float32 {
	result, err := (&Pass{Model: m}).Run([]Sequence{s}, pool.Default())
	require.NoError(t, err)
	return slices.Clone(tensor.Data[float32](result))
}

func TestWritingBF16AtOnceChangesNoBit(t *testing.T) {
	testkit.NeedBF16Math(t)
	for _, name := range append([]string{"llama", "gpt2", "mpnet", "modernbert", "deberta"}, cases.Recent...) {
		m := load(t, name, checkpoint.Options{Layers: linear.Options{Backend: linear.Fallback, BF16Math: true}})
		require.True(t, m.exact.readBF16)
		s := Sequence{Tokens: someTokens(21), From: 18, To: 21}
		atOnce := resultOf(t, m, s)
		m.exact.readBF16 = false
		require.Equal(t, resultOf(t, m, s), atOnce, name)
	}
}
