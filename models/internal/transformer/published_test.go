package transformer

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/published"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/tensor"
)

// A generatedCase is what transformers gives for some rows of a text.
type generatedCase struct {
	Name         string
	Tokens, Rows []int
	Results      [][]float32
}

func TestPublishedSizesMatchTransformers(t *testing.T) { compareGenerated(t, "sizes", "2", 1e-3) }

func TestPythonGivesTheSameResultsUnderVariedSettings(t *testing.T) {
	compareGenerated(t, "settings", "30", 2e-4)
}

func compareGenerated(t *testing.T, kind, fewest string, bound float64) {
	dir := t.TempDir()
	arguments := []string{dir, kind}
	if testing.Short() {
		arguments = append(arguments, fewest)
	}
	var all []generatedCase
	require.NoError(t, json.Unmarshal(published.RunPython(t, nil, "generated.py", arguments...), &all))
	require.NotEmpty(t, all)
	for _, c := range all {
		t.Run(c.Name, func(t *testing.T) {
			m := loadFrom(t, filepath.Join(dir, c.Name), checkpoint.Options{})
			whole := resultOf(t, m, Sequence{Tokens: c.Tokens, To: len(c.Tokens)})
			rows := slices.Collect(slices.Chunk(whole, len(whole)/len(c.Tokens)))
			worst := 0.0
			for i, row := range c.Rows {
				require.Len(t, rows[row], len(c.Results[i]))
				for j, want := range c.Results[i] {
					worst = max(worst, math.Abs(float64(want-rows[row][j])))
				}
			}
			t.Logf("the largest difference is %.2g", worst)
			assert.LessOrEqual(t, worst, bound)
			last := len(c.Tokens) - 1
			assert.Equal(t, rows[last], resultOf(t, m, Sequence{Tokens: c.Tokens, From: last, To: last + 1}))
			if m.Causal {
				assert.Equal(t, rows[last], lastInChunks(t, m, c.Tokens, 77))
			}
		})
	}
}

func lastInChunks(t *testing.T, m *Model, tokens []int, size int) (last []float32) {
	state, err := m.NewState(tensor.Float32)
	require.NoError(t, err)
	defer state.Close()
	state.IsLong = m.IsLong(len(tokens))
	for chunk := range slices.Chunk(tokens, size) {
		last = resultOf(t, m, Sequence{Tokens: chunk, State: state, From: len(chunk) - 1, To: len(chunk)})
	}
	return last
}
