package decoder

import (
	"cmp"
	"slices"
	"time"
)

const (
	mostGuesses = 23 // of one job in one pass
	// leastGain is what guesses must promise. It covers the errors of the estimates.
	leastGain = 1.05
)

// A guesser adds to a pass the guesses that promise the most tokens a second, which may be none.
type guesser struct {
	costs      costs
	drafter    *drafter // or nil
	offers     []offer
	mostEchoed int // guesses of one job from its own text
}

// An offer is one more guess of a job.
type offer struct {
	job    *job
	token  int
	chance float64
}

func newGuesser(s *scheduler) *guesser {
	g := &guesser{mostEchoed: mostGuesses}
	if s.model.draft != nil {
		g.drafter = newDrafter(s)
	}
	return g
}

func (g *guesser) guess(batch []*job) {
	plain := g.costs.of(len(batch))
	if plain == 0 {
		return
	}
	g.offers = g.offers[:0]
	for _, j := range batch {
		guesses, chances := j.echo.guess(j.tokens, min(j.guessRoom(), g.mostEchoed))
		for i, token := range guesses {
			g.offers = append(g.offers, offer{j, token, chances[i]})
		}
	}
	defer clear(g.offers)
	slices.SortStableFunc(g.offers, func(a, b offer) int { return cmp.Compare(b.chance, a.chance) })

	tokens := float64(len(batch))
	bestRate, taken := leastGain*tokens/plain, 0
	for i, o := range g.offers[:min(len(g.offers), passTokens)] {
		tokens += o.chance
		// No pass is quicker than one with fewer rows, whatever noise says.
		rate := tokens / max(g.costs.of(len(batch)+i+1), plain)
		if rate > bestRate {
			bestRate, taken = rate, i+1
		}
	}
	if g.drafter != nil && g.drafter.guess(batch, &g.costs, bestRate, taken == 0) {
		return
	}
	for _, o := range g.offers[:taken] {
		o.job.guesses = append(o.job.guesses, o.token)
	}
}

func (g *guesser) learn(batch []*job, rows int, took time.Duration) {
	g.costs.learn(rows, took)
	if g.drafter != nil {
		g.drafter.learn(batch, took)
	}
}
