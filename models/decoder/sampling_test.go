package decoder

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/pool"
)

func TestSamplingFollowsItsDistribution(t *testing.T) {
	const draws = 20_000
	var logits []float32
	for _, share := range []float64{0.1, 0.4, 0.05, 0.25, 0.2} {
		logits = append(logits, float32(math.Log(share)))
	}
	c := &chooser{alone: testkit.Pool(t, pool.Options{Threads: 1})}
	for sampling, weights := range map[Sampling][]float64{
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
		counts, one := make([]float64, len(logits)), newSampler(sampling, 1)
		for i := range draws {
			s, place := one, i/2
			if i%2 == 0 {
				s, place = newSampler(sampling, uint64(i+2)), 0
			}
			token, err := c.choose(s, logits, []int{1, 1}, place)
			require.NoError(t, err)
			counts[token]++
		}
		for token, weight := range weights {
			p := weight / floats.Sum(weights)
			assert.InDelta(t, p*draws, counts[token], 4*math.Sqrt(draws*p*(1-p)), "token %d with %+v", token, sampling)
		}
	}
}

func TestTopPReachesFarIntoAFlatVocabulary(t *testing.T) {
	logits, highest := make([]float32, 5000), 0
	c, s := &chooser{alone: testkit.Pool(t, pool.Options{Threads: 1})}, newSampler(Sampling{Temperature: 1, TopP: 0.5}, 1)
	for place := range 100 {
		token, err := c.choose(s, logits, nil, place)
		require.NoError(t, err)
		highest = max(highest, token)
	}
	assert.InDelta(t, 2400, highest, 101)
}
