package sample

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
)

func TestSamplingFollowsItsDistribution(t *testing.T) {
	const draws = 20_000
	ones := slices.Repeat([]int{1}, draws)
	var logits []float32
	for _, share := range []float64{0.1, 0.4, 0.05, 0.25, 0.2} {
		logits = append(logits, float32(math.Log(share)))
	}
	var c Scratch
	for sampling, weights := range map[Settings][]float64{
		{}:                                     {0, 1, 0, 0, 0},
		{Temperature: 1}:                       {10, 40, 5, 25, 20},
		{Temperature: 0.5}:                     {100, 1600, 25, 625, 400},
		{Temperature: 1e-30}:                   {0, 1, 0, 0, 0},
		{Temperature: 1, TopK: 2}:              {0, 40, 0, 25, 0},
		{Temperature: 1, TopP: 0.7}:            {0, 40, 0, 25, 20},
		{Temperature: 1, TopK: 3, TopP: 0.7}:   {0, 40, 0, 25, 0},
		{Temperature: 1, MinP: 0.2}:            {10, 40, 0, 25, 20},
		{Temperature: 1, RepetitionPenalty: 2}: {10, 16, 5, 25, 20},
		{RepetitionPenalty: 2}:                 {0, 0, 0, 1, 0},
	} {
		// Half of the draws are the first of their seeds, and half are one seed's.
		counts, one := make([]float64, len(logits)), New(sampling, 1, 2)
		for i := range draws {
			s, place := one, i/2
			if i%2 == 0 {
				s, place = New(sampling, uint64(i+2), 2), 0
			}
			choice, err := c.Choose(s, logits, ones[:2+place], nil)
			require.NoError(t, err)
			counts[choice.Token]++
		}
		for token, weight := range weights {
			p := weight / floats.Sum(weights)
			assert.InDelta(t, p*draws, counts[token], 4*math.Sqrt(draws*p*(1-p)), "token %d with %+v", token, sampling)
		}
	}
}

func TestTopPReachesFarIntoAFlatVocabulary(t *testing.T) {
	logits, highest := make([]float32, 5000), 0
	c, s := new(Scratch), New(Settings{Temperature: 1, TopP: 0.5}, 1, 0)
	for place := range 100 {
		choice, err := c.Choose(s, logits, make([]int, place), nil)
		require.NoError(t, err)
		highest = max(highest, choice.Token)
	}
	assert.InDelta(t, 2400, highest, 101)
}

func TestALargeVocabularyIsSampledFairlyAndAsADraftWould(t *testing.T) {
	const draws = 4000
	shares := map[int]float64{3: 0.4, 200: 0.1, 256: 0.3, 699: 0.2}
	logits := slices.Repeat([]float32{-30}, 700)
	for token, share := range shares {
		logits[token] = float32(math.Log(share))
	}
	rough := slices.Clone(logits)
	rough[3] += 0.1
	counts, agreed := map[int]float64{}, 0
	var scratch Scratch
	for seed := range uint64(draws) {
		sampler := New(Settings{Temperature: 1}, seed, 0)
		exact, err := scratch.Choose(sampler, logits, nil, nil)
		require.NoError(t, err)
		guess, err := scratch.Choose(sampler, rough, nil, nil)
		require.NoError(t, err)
		counts[exact.Token] += 1.0 / draws
		if guess.Token == exact.Token {
			agreed++
		}
	}
	assert.InDeltaMapValues(t, shares, counts, 0.025)
	assert.Greater(t, agreed, draws*95/100)
}

func TestARivalIsWhatWinsOnceItMakesUpItsMargin(t *testing.T) {
	var c Scratch
	for _, settings := range []Settings{{}, {Temperature: 0.7}, {Temperature: 1, TopK: 5}} {
		for seed := range uint64(50) {
			logits, s := slices.Repeat([]float32{-40}, 1000), New(settings, seed, 0)
			logits[3], logits[300], logits[900] = 1, 0.5, 0.2 // in three sections
			choice, err := c.Choose(s, logits, nil, nil)
			require.NoError(t, err)
			require.ElementsMatch(t, []int{3, 300, 900},
				[]int{choice.Token, choice.Rivals[0].Token, choice.Rivals[1].Token})
			for _, rival := range choice.Rivals {
				for gain, want := range map[float32]int{-0.001: choice.Token, 0.001: rival.Token} {
					raised := slices.Clone(logits)
					raised[rival.Token] += rival.Margin + gain
					again, err := c.Choose(s, raised, nil, nil)
					require.NoError(t, err)
					require.Equal(t, want, again.Token, "%+v, seed %d", settings, seed)
				}
			}
		}
	}
}
