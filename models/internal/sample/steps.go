package sample

import (
	"math"
	"math/bits"
	"math/rand/v2"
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
	best, err := c.Rank(c.scores, 2)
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
	c.Choice = Choice{Token: best[0], Margin: highest - c.scores[best[len(best)-1]]}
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

// drawToken gives each token a random time that is shorter the larger its share, and takes the first to finish.
// The times depend only on the draw and the token, so a draft with nearly the same shares has the same winner.
func drawToken(c *Scratch) error {
	seed := math.Float64bits(c.draw(len(c.before) - c.promptLength))
	final := newRace(seed, c.Token)
	lead := math.Inf(1)
	if c.order == nil {
		var first int
		first, lead = c.raceSections(seed)
		for token := first; token < min(first+sectionTokens, len(c.shares)); token++ {
			c.enter(&final, token)
		}
	}
	for _, token := range c.order {
		c.enter(&final, token)
	}
	c.Choice = Choice{Token: final.winner, Margin: c.Temperature * float32(min(lead, final.lead()))}
	return nil
}

func (c *Scratch) enter(r *race, token int) {
	if c.shares[token] >= c.least {
		r.enter(token, c.shares[token])
	}
}

// A race of the whole vocabulary would be slow. So its sections race first, and then the tokens of the winner.
const sectionTokens = 256

// raceSections returns the first token of the section that wins, and its lead.
func (c *Scratch) raceSections(seed uint64) (first int, lead float64) {
	r := newRace(^seed, c.Token/sectionTokens)
	for section := 0; section*sectionTokens < len(c.shares); section++ {
		var total float32
		shares := c.shares[section*sectionTokens:]
		for _, share := range shares[:min(sectionTokens, len(shares))] {
			if share >= c.least {
				total += share
			}
		}
		r.enter(section, total)
	}
	return r.winner * sectionTokens, r.lead()
}

// A race keeps its two shortest times.
type race struct {
	seed          uint64
	first, second float64
	winner        int
}

func newRace(seed uint64, likeliest int) race {
	return race{seed: seed, first: math.Inf(1), second: math.Inf(1), winner: likeliest}
}

// lead is in logits, at a temperature of 1.
func (r *race) lead() float64 { return math.Log(r.second / r.first) }

func (r *race) enter(token int, share float32) {
	var own rand.PCG
	own.Seed(r.seed, uint64(token))
	uniform := (float64(own.Uint64()>>12) + 0.5) / (1 << 52)
	if 1-uniform > 1.001*r.second*float64(share) { // −log u is at least 1−u, so few tokens need the logarithm
		return
	}
	time := -math.Log(uniform) / float64(share)
	if time < r.first {
		r.winner = token
	}
	r.second = min(r.second, max(r.first, time))
	r.first = min(r.first, time)
}
