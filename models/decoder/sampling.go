package decoder

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Sampling says how the next token is chosen. Its zero value takes the likeliest token, and a zero switches each step off.
//
// The steps are those of transformers, in its order. RepetitionPenalty divides the positive logits of the tokens so
// far, the prompt's included, and multiplies the negative ones. Temperature divides all logits. Then only the TopK
// likeliest tokens stay, of those the fewest whose share reaches TopP, and of those the ones at least MinP times as likely as the first.
type Sampling struct {
	Temperature, TopP, MinP, RepetitionPenalty float32
	TopK                                       int
}

func (s Sampling) check() error {
	within := func(x, most float32) bool { return x >= 0 && x <= most }
	if !within(s.Temperature, math.MaxFloat32) || !within(s.RepetitionPenalty, math.MaxFloat32) || !within(s.TopP, 1) || !within(s.MinP, 1) || s.TopK < 0 {
		return fmt.Errorf("the Sampling is %+v, but no part may be negative or infinite, and TopP and MinP go up to 1", s)
	}
	return nil
}

var errNotFinite = errors.New("the model's output is not finite; its weights may be damaged")

// A sampler chooses one answer's tokens. A token's random number depends only on the seed and its place in the answer.
type sampler struct {
	Sampling
	random *rand.Rand
	draws  []float64
}

// newSampler takes the seed modulo 2⁶⁴−1, so that the last seed can stand for 0.
func newSampler(s Sampling, seed uint64) *sampler {
	return &sampler{Sampling: s, random: rand.New(rand.NewPCG(seed%math.MaxUint64, 0))}
}

func (s *sampler) draw(place int) float64 {
	for len(s.draws) <= place {
		s.draws = append(s.draws, s.random.Float64())
	}
	return s.draws[place]
}

// A chooser is the scratch memory of one thread that samples.
type chooser struct {
	alone          *pool.Pool
	scores, shares transformer.Buffer
	order          []int
}

func row(values []float32) tensor.Matrix { return tensor.Of(1, len(values), values) }

// logProb returns the model's own log-probability of a token.
func (c *chooser) logProb(logits []float32, token int) (float32, error) {
	err := nn.LogSoftmax(c.shares.Matrix(1, len(logits)), row(logits), c.alone)
	if err == nil && math.IsNaN(float64(c.shares[token])) {
		err = errNotFinite
	}
	return c.shares[token], err
}

// choose returns the token that follows some others, at a place in the answer.
func (c *chooser) choose(s *sampler, logits []float32, before []int, place int) (int, error) {
	scores := c.penalize(logits, before, s.RepetitionPenalty)
	if err := c.rank(scores, 1); err != nil {
		return 0, err
	}
	best := c.order[0]
	highest := scores[best]
	switch {
	case highest-highest != 0:
		return 0, errNotFinite
	case s.Temperature == 0 || s.TopK == 1:
		return best, nil
	}
	shares := c.shares.Matrix(1, len(scores))
	for i, score := range scores {
		c.shares[i] = (score - highest) / s.Temperature
	}
	if err := nn.Softmax(shares, shares, c.alone); err != nil {
		return 0, err
	}
	least := s.MinP * c.shares[best]
	if s.TopK == 0 && (s.TopP == 0 || s.TopP == 1) {
		return pick(c.shares, least, s.draw(place), best), nil
	}
	if err := c.keepLikeliest(s.Sampling); err != nil {
		return 0, err
	}
	return race(c.shares, c.order, least, s.draw(place)), nil
}

// race gives each token a random time that is shorter the larger its share, and returns the first to finish. The times
// depend only on the draw and the token, so a draft that has nearly the same shares nearly always has the same winner.
func race(shares []float32, tokens []int, least float32, draw float64) (winner int) {
	shortest := math.Inf(1)
	for _, token := range tokens {
		var own rand.PCG
		own.Seed(math.Float64bits(draw), uint64(token))
		uniform := (float64(own.Uint64()>>12) + 0.5) / (1 << 52)
		time := -math.Log(uniform) / float64(shares[token])
		if shares[token] >= least && time < shortest {
			winner, shortest = token, time
		}
	}
	return winner
}

func (c *chooser) penalize(logits []float32, before []int, penalty float32) []float32 {
	if penalty == 0 || penalty == 1 {
		return logits
	}
	c.scores = append(c.scores[:0], logits...)
	for _, token := range before {
		if logits[token] > 0 {
			c.scores[token] = logits[token] / penalty
		} else {
			c.scores[token] = logits[token] * penalty
		}
	}
	return c.scores
}

// rank puts the k highest tokens in c.order.
func (c *chooser) rank(values []float32, k int) error {
	c.order = slices.Grow(c.order[:0], k)[:k]
	return nn.TopK(c.order, row(values), k, c.alone)
}

// keepLikeliest leaves in c.order the tokens that pass TopK and TopP. For TopP alone it ranks ever more of them.
func (c *chooser) keepLikeliest(s Sampling) error {
	const firstTry, growth = 64, 16
	all := len(c.shares)
	for count := firstTry; ; count *= growth {
		if s.TopK > 0 {
			count = s.TopK
		}
		if err := c.rank(c.shares, min(count, all)); err != nil || s.TopP == 0 || s.TopP == 1 {
			return err
		}
		wanted := float64(s.TopP)
		if s.TopK > 0 {
			total := 0.0
			for _, token := range c.order {
				total += float64(c.shares[token])
			}
			wanted = float64(wanted * total)
		}
		for i, token := range c.order {
			wanted -= float64(c.shares[token])
			if wanted <= 0 {
				c.order = c.order[:i+1]
				return nil
			}
		}
		if s.TopK > 0 || count >= all {
			return nil
		}
	}
}

// pick lays the shares that reach a least one end to end, and returns the one at a fraction of the way along.
// It needs no logarithms, which would cost too much for a whole vocabulary.
func pick(shares []float32, least float32, fraction float64, best int) int {
	total := 0.0
	for _, share := range shares {
		if share >= least {
			total += float64(share)
		}
	}
	left := float64(total * fraction)
	for i, share := range shares {
		if share >= least {
			left -= float64(share)
		}
		if left < 0 {
			return i
		}
	}
	return best
}
