package transformer

import (
	"slices"
	"testing"

	must "github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func load(t *testing.T, name string, opts Options) *Model {
	return loadFrom(t, cases.Dir(t, name), opts)
}

// loadFrom gives a decoder its head.
func loadFrom(t *testing.T, dir string, opts Options) *Model {
	c, err := Open(dir)
	must.NoError(t, err)
	opts.Generates = folder.IsLanguageModel(c.Folder.Settings(folder.Config))
	m, err := c.Load(opts)
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, m.Close()) })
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
	must.NoError(t, err)
	return slices.Clone(tensor.Data[float32](result))
}

func TestWritingBF16AtOnceChangesNoBit(t *testing.T) {
	testkit.NeedBF16Math(t)
	for _, name := range append([]string{"llama", "gpt2", "mpnet", "modernbert", "deberta"}, cases.Recent...) {
		m := load(t, name, Options{Layers: linear.Options{Backend: linear.Fallback, BF16Math: true}})
		must.True(t, m.allRound)
		s := Sequence{Tokens: someTokens(21), From: 18, To: 21}
		atOnce := resultOf(t, m, s)
		m.allRound = false
		must.Equal(t, resultOf(t, m, s), atOnce, name)
	}
}
