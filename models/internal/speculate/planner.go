// Package speculate guesses the next tokens of sequences, so that one pass can check several.
// A guess decides only how soon a token comes, and never which.
package speculate

import (
	"cmp"
	"slices"
	"time"

	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/seqstate"
)

const (
	// MaxGuesses bounds those of one sequence in one pass.
	MaxGuesses = seqstate.MaxTentative - 1
	// leastGain is what guesses must promise. It covers the errors of the estimates.
	leastGain = 1.05
)

// A Sequence is one request. Its owner sets the first fields before each call.
type Sequence struct {
	Tokens  []int
	State   *seqstate.State // with all of them but the last
	Sampler *sample.Sampler
	Matcher *grammar.Matcher // or nil
	Room    int              // for guesses

	Guesses []int
	Leaves  []Leaf // in the order of their guesses

	before     int             // the number of tokens when it was guessed for
	choices    []sample.Choice // of a draft
	lookup     lookup
	draftState *seqstate.State
}

// Close frees what a draft remembers of the sequence.
func (s *Sequence) Close() {
	s.draftState.Close()
	s.draftState = nil
}

// A Planner adds to a pass the guesses that promise the most tokens a second, which may be none.
type Planner struct {
	// MaxLookup bounds a sequence's guesses from its own text.
	MaxLookup int
	// Prices are at first those that it learns from the passes.
	Prices Prices

	costs  costs
	drafts []*Draft
	chosen *Draft // in this pass, or nil
	offers []offer
}

// NewPlanner returns a planner that guesses only from the text itself.
func NewPlanner() *Planner {
	p := &Planner{MaxLookup: MaxGuesses}
	p.Prices = &p.costs
	return p
}

// Add gives the planner one more source of guesses.
func (p *Planner) Add(d *Draft) { p.drafts = append(p.drafts, d) }

// An offer is one more guess of a sequence, and the chance that it and all before it are right.
type offer struct {
	sequence *Sequence
	token    int
	chance   float64
}

// Guess gives each sequence its Guesses.
func (p *Planner) Guess(batch []*Sequence) {
	p.chosen = nil
	for _, s := range batch {
		s.before = len(s.Tokens)
	}
	if p.Prices.Pass(len(batch)) == 0 {
		return
	}
	rate, taken := p.planLookup(batch)
	defer clear(p.offers)
	for _, d := range p.drafts {
		if promised := d.promise(batch, p.Prices); promised > rate {
			p.chosen, rate = d, promised
		}
	}
	if p.chosen != nil {
		p.chosen.guess(batch, p.Prices, rate)
		return
	}
	for _, o := range p.offers[:taken] {
		o.sequence.Guesses = append(o.sequence.Guesses, o.token)
	}
	if i := slices.IndexFunc(p.drafts, (*Draft).isDueATrial); i >= 0 && taken == 0 {
		p.chosen = p.drafts[i]
		p.chosen.try(batch, p.Prices)
	}
}

// planLookup lists the guesses from the texts, from the likeliest. It returns how many pay, and the rate to beat.
func (p *Planner) planLookup(batch []*Sequence) (rate float64, taken int) {
	p.offers = p.offers[:0]
	for _, s := range batch {
		guesses, chances := s.guessFromText(p.MaxLookup)
		for i, token := range guesses {
			p.offers = append(p.offers, offer{s, token, chances[i]})
		}
	}
	slices.SortStableFunc(p.offers, func(a, b offer) int { return cmp.Compare(b.chance, a.chance) })
	tokens := float64(len(batch))
	rate = leastGain * tokens / p.Prices.Pass(len(batch))
	for i, o := range p.offers[:min(len(p.offers), seqstate.MaxPassTokens)] {
		tokens += o.chance
		if promised := tokens / withGuesses(p.Prices, len(batch), i+1); promised > rate {
			rate, taken = promised, i+1
		}
	}
	return rate, taken
}

// guessFromText prefers the tokens that a rule forces, which are always right.
func (s *Sequence) guessFromText(most int) (guesses []int, chances []float64) {
	if s.Matcher != nil {
		if forced := s.Matcher.Forced(min(s.Room, MaxGuesses)); len(forced) > 0 {
			return forced, slices.Repeat([]float64{1}, len(forced))
		}
	}
	return s.lookup.guess(s.Tokens, min(s.Room, most))
}

// Learn follows the pass that checked the guesses, once the sequences have their new tokens.
func (p *Planner) Learn(batch []*Sequence, took time.Duration) {
	rows := len(batch)
	for _, s := range batch {
		rows += len(s.Guesses) + len(s.Leaves)
		for i := s.before; i < len(s.Tokens); i++ {
			s.lookup.learn(s.Tokens[:i], s.Tokens[i])
		}
	}
	p.costs.learn(rows, took)
	for _, d := range p.drafts {
		d.earn(took)
	}
	if p.chosen != nil {
		p.chosen.learn(batch)
	}
}
