package speculate

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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
