package sample

import (
	"math"
	"math/rand/v2"
)

// drawToken gives each token a random time that is shorter the larger its share, and takes the first to finish.
// The times depend only on the draw and the token, so a draft with nearly the same shares has the same winner.
func drawToken(c *Scratch) error {
	seed := math.Float64bits(c.draw(len(c.before) - c.promptLength))
	if c.order != nil {
		final := newRace(seed, c.Token)
		for _, token := range c.order {
			c.enter(&final, token)
		}
		c.Choice = final.choice(c.Temperature)
		return nil
	}
	sections := c.raceSections(seed)
	choice := c.raceWithin(sections.Token, seed)
	for _, section := range sections.Rivals {
		if section.Token != sections.Token {
			choice.admit(Rival{c.raceWithin(section.Token, seed).Token, section.Margin})
		}
	}
	c.Choice = choice
	return nil
}

func (c *Scratch) enter(r *race, token int) {
	if c.shares[token] >= c.least {
		r.enter(token, c.shares[token])
	}
}

// A race of the whole vocabulary would be slow. So its sections race first, and then the tokens of the winner.
const sectionTokens = 256

func (c *Scratch) raceSections(seed uint64) Choice {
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
	return r.choice(c.Temperature)
}

func (c *Scratch) raceWithin(section int, seed uint64) Choice {
	r, first := newRace(seed, c.Token), section*sectionTokens
	for token := first; token < min(first+sectionTokens, len(c.shares)); token++ {
		c.enter(&r, token)
	}
	return r.choice(c.Temperature)
}

// A race keeps its shortest times.
type race struct {
	seed    uint64
	leaders [1 + Rivals]runner
}

type runner struct {
	token int
	time  float64
}

func newRace(seed uint64, likeliest int) race {
	r := race{seed: seed}
	for i := range r.leaders {
		r.leaders[i] = runner{likeliest, math.Inf(1)}
	}
	return r
}

func (r *race) choice(temperature float32) Choice {
	winner := r.leaders[0]
	c := unrivalled(winner.token)
	for _, other := range r.leaders[1:] {
		c.admit(Rival{other.token, temperature * float32(math.Log(other.time/winner.time))})
	}
	return c
}

func (r *race) enter(token int, share float32) {
	var own rand.PCG
	own.Seed(r.seed, uint64(token))
	uniform := (float64(own.Uint64()>>12) + 0.5) / (1 << 52)
	// −log u is at least 1−u, so few tokens need the logarithm.
	if 1-uniform > 1.001*r.leaders[Rivals].time*float64(share) {
		return
	}
	next := runner{token, -math.Log(uniform) / float64(share)}
	for i := range r.leaders {
		if next.time < r.leaders[i].time {
			r.leaders[i], next = next, r.leaders[i]
		}
	}
}
