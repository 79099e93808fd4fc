package transformer

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/tensor"
)

// A history is a state, and the tokens that it should hold.
type history struct {
	state  *seqstate.State
	tokens []int
}

func (h *history) extend(t *testing.T, m *Model, random *rand.Rand) {
	added := make([]int, 1+random.IntN(1+random.IntN(60)))
	for i := range added {
		added[i] = 4 + random.IntN(60)
	}
	s := Sequence{Tokens: added, State: h.state, From: len(added) - 1, To: len(added)}
	s.Tentative = random.IntN(min(len(added), seqstate.MaxTentative))
	s.Marks = []int{len(h.tokens) + random.IntN(2*len(added)), len(h.tokens) + random.IntN(2*len(added))}
	h.tokens = append(h.tokens, added...)
	whole := Sequence{Tokens: h.tokens, From: len(h.tokens) - 1, To: len(h.tokens)}
	require.Equal(t, resultOf(t, m, whole), resultOf(t, m, s))
	for length := len(h.tokens) - s.Tentative; length <= len(h.tokens); length++ {
		require.Equal(t, length, h.state.Restorable(length))
	}
}

func TestAStateGivesTheSameBitsWhateverItHasBeenThrough(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	for _, name := range []string{"qwen3.5", "gemma4"} {
		m, random := loadFrom(t, cases.Dir(t, name), checkpoint.Options{Generates: true}), rand.New(rand.NewPCG(3, 3))
		cost, err := m.StateCost(tensor.Float32)
		require.NoError(t, err)
		all := make([]history, 3)
		for i := range all {
			all[i].state, err = m.NewState(tensor.Float32)
			require.NoError(t, err)
		}
		for range 600 {
			h, other := &all[random.IntN(3)], &all[random.IntN(3)]
			back := h.state.Restorable(max(0, len(h.tokens)-random.IntN(1<<random.IntN(9))))
			switch action := random.IntN(8); {
			case action < 2 || len(h.tokens) > 190:
				require.NoError(t, h.state.Rewind(back))
				h.tokens = h.tokens[:back]
			case action == 2:
				fork, err := h.state.Fork(back)
				require.NoError(t, err)
				other.state.Close()
				*other = history{fork, slices.Clone(h.tokens[:back])}
			case action == 3:
				h.state.Trim()
			default:
				h.extend(t, m, random)
			}
			require.Len(t, h.tokens, h.state.Len())
			require.LessOrEqual(t, h.state.Bytes(), cost(256, false))
		}
		for _, h := range all {
			h.state.Close()
			assert.Zero(t, h.state.Bytes())
		}
	}
}
