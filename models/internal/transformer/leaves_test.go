package transformer

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func TestALeafHasTheBitsOfItsOwnText(t *testing.T) {
	const prompt, next = 19, 5
	trunk, leaves, places := []int{7, 8, 9, 10}, []int{11, 12, 13}, []int{1, 1, 3}
	tested := 0
	for _, name := range append([]string{"llama", "gpt2", "gemma3", "qwen2-window"}, cases.Recent...) {
		m := load(t, name, checkpoint.Options{Layers: linear.Options{Backend: linear.Fallback}})
		if !m.TakesLeaves() || m.LongAfter > 0 {
			continue
		}
		tested++
		lastOf := func(text ...[]int) []float32 {
			tokens := slices.Concat(someTokens(prompt), slices.Concat(text...))
			return resultOf(t, m, Sequence{Tokens: tokens, From: len(tokens) - 1, To: len(tokens)})
		}
		for leaf, before := range places {
			state, err := m.NewState(tensor.Float32)
			require.NoError(t, err)
			resultOf(t, m, Sequence{Tokens: someTokens(prompt), State: state, To: 1})
			pass, tokens := Pass{Model: m}, slices.Concat(trunk, leaves)
			all := Sequence{Tokens: tokens, State: state, To: len(tokens), Leaves: places}
			logits, err := pass.Run([]Sequence{all}, pool.Default())
			require.NoError(t, err)
			require.Equal(t, prompt+len(trunk), state.Len())
			require.Equal(t, lastOf(trunk), Row(logits, len(trunk)-1), name)
			require.Equal(t, lastOf(trunk[:before], leaves[leaf:leaf+1]), Row(logits, len(trunk)+leaf), name)

			require.NoError(t, state.Rewind(prompt+before))
			require.NoError(t, pass.Graft(state, leaf))
			afterwards := resultOf(t, m, Sequence{Tokens: []int{next}, State: state, To: 1})
			require.Equal(t, lastOf(trunk[:before], []int{leaves[leaf], next}), afterwards, name)
			state.Close()
		}
	}
	require.Greater(t, tested, 4)
}
