package generate

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/prefix"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/pool"
)

// runTogether has requests share their first pass, and returns their answers. Its budget holds so many tokens.
func runTogether(t *testing.T, name string, budget int, prompts []int,
	tokens int, afterPass func(*Runner)) (all []Progress) {
	model, words := loadFixture(t, name, "")
	config := Config{Model: model, RowPool: pool.Default(), BatchPool: pool.Default(), Parallel: 8}
	cost, err := config.stateCost()
	require.NoError(t, err)
	config.Limits = prefix.Limits{Bytes: cost(budget, false), Context: 600}
	r, err := NewRunner(config)
	require.NoError(t, err)
	defer r.Close()

	r.afterPass = func() { afterPass(r) }
	r.isRunning = true
	var answers []*Answer
	for _, length := range prompts {
		answer, err := r.Start(t.Context(), Request{
			Prompt: chat.Prompt{IDs: make([]int, length), Settled: length}, MaxTokens: tokens,
			Sampler: sample.New(sample.Settings{}, 1, length), Writer: chat.NewWriter(words, nil, chat.Layout{}),
		})
		require.NoError(t, err)
		answers = append(answers, answer)
	}
	r.run()
	for _, answer := range answers {
		all = append(all, answer.Progress())
	}
	return all
}

func TestAStateThatCannotGrowFailsOnlyItsOwnRequest(t *testing.T) {
	want := runTogether(t, "llama", 9999, []int{3}, 50, func(*Runner) {})[0]
	got := runTogether(t, "llama", 9999, []int{3, 3, 3}, 50, func(r *Runner) {
		if len(r.queue) == 3 {
			r.queue[1].text.State.Close()
		}
	})
	assert.ErrorIs(t, got[1].Err, linear.ErrClosed)
	assert.Equal(t, want.Steps, got[0].Steps)
	assert.Equal(t, want.Steps, got[2].Steps)
}

func TestStatesNeverHoldMoreThanTheBudget(t *testing.T) {
	mostWaiting := 0
	got := runTogether(t, "gemma3", 5*256, []int{1, 500, 70, 250, 130, 300, 9, 64}, 0, func(r *Runner) {
		held := r.kept.Bytes()
		for _, j := range r.queue {
			held += j.text.State.Bytes()
		}
		require.LessOrEqual(t, held, r.Budget.Bytes)
		mostWaiting = max(mostWaiting, r.Totals().Waiting)
	})
	assert.Positive(t, mostWaiting)
	for _, progress := range got {
		assert.Equal(t, ContextFull, progress.Ending)
	}
}

func TestAnotherScopesRequestStartsWithinTwoPasses(t *testing.T) {
	for _, budget := range []int{2 * 256, 99_999} { // so that memory runs out, or else the places do
		passes, waited := 0, 0
		var late *Answer
		hogs := runTogether(t, "llama", budget, slices.Repeat([]int{3}, 20), 300, func(r *Runner) {
			passes++
			if late != nil && len(late.Progress().Steps) == 0 {
				waited++
			}
			if passes != 50 {
				return
			}
			require.Positive(t, r.Totals().Waiting)
			var err error
			late, err = r.Start(t.Context(), Request{
				Scope: "other", Prompt: chat.Prompt{IDs: []int{5, 6, 7}, Settled: 3}, MaxTokens: 2, Given: []int{8, 9},
			})
			require.NoError(t, err)
		})
		assert.Zero(t, waited)
		assert.Equal(t, TokenLimit, late.Progress().Ending)
		for _, hog := range hogs {
			assert.Equal(t, hogs[0].Steps, hog.Steps, "yielding changes no answer")
		}
	}
}
