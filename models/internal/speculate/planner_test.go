package speculate

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/packmul/packmul/models/internal/sample"
)

func plannerWhoseRowsCost(share float64) *Planner {
	p := NewPlanner()
	for rows := 1; rows <= 1+MaxGuesses; rows++ {
		p.costs.learn(rows, time.Duration((1+share*float64(rows-1))*1e6))
	}
	return p
}

func TestGuessesFollowWhatIsAcceptedAndWhatRowsCost(t *testing.T) {
	guessed := func(rowShare float64, wrong int) int {
		s := &Sequence{Tokens: slices.Repeat([]int{1, 2, 3, 4, 5}, 9), Room: 999}
		for range wrong {
			s.lookup.learn(s.Tokens, 9)
		}
		plannerWhoseRowsCost(rowShare).Guess([]*Sequence{s})
		return len(s.Guesses)
	}
	assert.Greater(t, guessed(0.01, 0), guessed(0.3, 0))
	assert.Positive(t, guessed(0.3, 0))
	assert.Zero(t, guessed(1, 0))
	assert.Zero(t, guessed(0.1, 50))
}

func TestADraftPromisesAGainOnlyIfItIsCheapAndOftenRight(t *testing.T) {
	gain := func(size, accuracy, rowShare float64) float64 {
		p, d := plannerWhoseRowsCost(rowShare), &Draft{size: size, accuracy: newAccuracy(accuracy)}
		return d.promise([]*Sequence{{Room: 99}}, &p.costs) * p.costs.of(1)
	}
	assert.InDelta(t, 1.6, gain(0.36, 0.92, 0.03), 0.1)
	assert.Less(t, max(gain(0.9, 0.92, 0.03), gain(0.36, 0.3, 0.03), gain(0.36, 0.92, 0.6)), leastGain)
}

func TestLeavesGoWhereTheDraftIsUnsureAndRowsAreCheap(t *testing.T) {
	leaves := func(rowShare float64) (tokens []int) {
		p, d := plannerWhoseRowsCost(rowShare), &Draft{accuracy: newAccuracy(0.9), exactBytes: 1}
		s := &Sequence{Guesses: []int{10, 20, 30}, choices: []sample.Choice{
			{Token: 10, Rivals: [2]sample.Rival{{Token: 11, Margin: 5}, {Token: 12, Margin: 6}}},
			{Token: 20, Rivals: [2]sample.Rival{{Token: 21, Margin: 0.1}, {Token: 22, Margin: 0.12}}},
			{Token: 30, Rivals: [2]sample.Rival{{Token: 31, Margin: 0.5}, {Token: 32, Margin: 9}}},
		}}
		d.addLeaves(s, &p.costs, 1.5/p.costs.of(1))
		for _, leaf := range s.Leaves {
			tokens = append(tokens, leaf.Token)
		}
		return tokens
	}
	assert.Equal(t, []int{21, 22}, leaves(0.05))
	assert.Equal(t, []int{21}, leaves(0.2))
	assert.Empty(t, leaves(0.5))
}
