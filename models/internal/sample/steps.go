package sample

import (
	"math"
	"math/bits"
	"slices"

	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
)

func (c *Scratch) isAdjusted() bool { return len(c.adjusted) > 0 && &c.adjusted[0] == &c.scores[0] }

// adjustable returns the scores, in memory that a step may change.
func (c *Scratch) adjustable() []float32 {
	if !c.isAdjusted() {
		c.adjusted = append(c.adjusted[:0], c.scores...)
		c.scores = c.adjusted
	}
	return c.scores
}

// penalizeRepetition must come first, since it counts a token once by reading the logits themselves.
func penalizeRepetition(c *Scratch) error {
	if c.RepetitionPenalty == 0 || c.RepetitionPenalty == 1 {
		return nil
	}
	logits := c.scores
	scores := c.adjustable()
	for _, token := range c.before {
		if logits[token] > 0 {
			scores[token] = logits[token] / c.RepetitionPenalty
		} else {
			scores[token] = logits[token] * c.RepetitionPenalty
		}
	}
	return nil
}

// penalizeAnswer counts only the answer's tokens, as OpenAI's API does.
func penalizeAnswer(c *Scratch) error {
	if c.PresencePenalty == 0 && c.FrequencyPenalty == 0 {
		return nil
	}
	if c.isSeen == nil {
		c.isSeen = map[int]bool{}
	}
	clear(c.isSeen)
	scores := c.adjustable()
	for _, token := range c.before[c.promptLength:] {
		scores[token] -= c.FrequencyPenalty
		if !c.isSeen[token] {
			scores[token] -= c.PresencePenalty
		}
		c.isSeen[token] = true
	}
	return nil
}

func applyBias(c *Scratch) error {
	for token, bias := range c.Bias {
		c.add(bias, token)
	}
	return nil
}

var banned = slices.Repeat([]float32{float32(math.Inf(-1))}, 64)

func applyMask(c *Scratch) error {
	if c.allowed == nil {
		return nil
	}
	scores := c.adjustable()
	for first := 0; first < len(scores); first += 64 {
		some := scores[first:min(first+64, len(scores))]
		word := c.allowed[first/64]
		if word == 0 {
			copy(some, banned)
			continue
		}
		for others := ^word; others != 0 && bits.TrailingZeros64(others) < len(some); others &= others - 1 {
			some[bits.TrailingZeros64(others)] = banned[0]
		}
	}
	return nil
}

func findLikeliest(c *Scratch) error {
	best, err := c.Rank(c.scores, 1+Rivals)
	if err != nil {
		return err
	}
	highest := c.scores[best[0]]
	if highest == banned[0] && c.isAdjusted() {
		return errNoToken
	}
	if math.IsNaN(float64(highest)) || math.IsInf(float64(highest), 0) {
		return errNotFinite
	}
	c.Choice = unrivalled(best[0])
	for _, token := range best[1:] {
		c.admit(Rival{token, highest - c.scores[token]})
	}
	return nil
}

func applyTemperature(c *Scratch) error {
	c.shares = resize(c.shares, len(c.scores))
	shares, highest, temperature := c.shares, c.scores[c.Token], c.Temperature
	for i, score := range c.scores {
		shares[i] = (score - highest) / temperature
	}
	return nn.Softmax(row(shares), row(shares), pool.Serial())
}

// applyMinP may come before the other cuts, since all keep the likeliest token.
func applyMinP(c *Scratch) error {
	c.least = c.MinP * c.shares[c.Token]
	return nil
}

// applyTopKAndTopP ranks ever more tokens if there is only TopP.
func applyTopKAndTopP(c *Scratch) (err error) {
	const firstTry, growth = 64, 16
	c.order = nil
	if c.TopK > 0 {
		c.order, err = c.Rank(c.shares, c.TopK)
		if err == nil && c.hasTopP() {
			c.keepShare(float64(float64(c.TopP) * c.totalShare()))
		}
		return err
	}
	for count := firstTry; c.hasTopP(); count *= growth {
		c.order, err = c.Rank(c.shares, count)
		if err != nil || c.keepShare(float64(c.TopP)) || count >= len(c.shares) {
			break
		}
	}
	return err
}

func (c *Scratch) totalShare() (total float64) {
	for _, token := range c.order {
		total += float64(c.shares[token])
	}
	return total
}

// keepShare keeps the fewest tokens whose shares reach a sum, and reports whether they do.
func (c *Scratch) keepShare(wanted float64) bool {
	for i, token := range c.order {
		wanted -= float64(c.shares[token])
		if wanted <= 0 {
			c.order = c.order[:i+1]
			return true
		}
	}
	return false
}
