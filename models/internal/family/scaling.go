package family

import (
	"cmp"
	"math"
	"slices"
)

// scaled returns the pattern that turns the first so many values of each head.
func (c *config) scaled(r ropeSettings, rotated int) Pattern {
	p := Pattern{Frequencies: plainFrequencies(*r.Theta, rotated)}
	switch kind := r.kind(); {
	case kind == "default":
	case kind == "linear" && r.Factor > 0:
		p.change(func(_ int, frequency float64) float64 { return frequency / r.Factor })
	case kind == "llama3" && r.Factor > 0 && r.High > r.Low && r.Original > 0:
		p.change(r.asLlama3)
	case kind == "yarn" && r.hasYaRNsFactors() && rotated%2 == 0:
		r.applyYaRN(&p)
		c.stretched = max(c.stretched, int(min(r.stretch()*r.Original, largestSize)))
	case kind == "longrope" && r.Original > 1 && p.fits(r.Short) && p.fits(r.Long):
		c.applyLongRoPE(r, &p)
	default:
		c.Refuse(r.key, "RoPE can be scaled only as linear, llama3, yarn or longrope, with all their factors")
	}
	return p
}

func (p *Pattern) change(to func(pair int, frequency float64) float64) {
	for i, frequency := range p.Frequencies {
		p.Frequencies[i] = rounded(to(i, frequency))
	}
}

// fits reports whether there is a positive factor for each pair.
func (p *Pattern) fits(factors []float64) bool {
	return len(factors) == len(p.Frequencies) && !slices.ContainsFunc(factors, func(f float64) bool { return f <= 0 })
}

// stretch returns how many times longer the context has become.
func (r *ropeSettings) stretch() float64 { return cmp.Or(r.Factor, r.context/r.Original) }

func (r *ropeSettings) hasYaRNsFactors() bool {
	isStretched := r.Factor > 0 || r.Factor == 0 && r.context > r.Original
	return isStretched && r.Original > 0 && *r.Theta > 1 && min(r.Fast, r.Slow) >= 0
}

// asLlama3 slows down the waves that are longer than the first context, and blends those between.
func (r *ropeSettings) asLlama3(_ int, frequency float64) float64 {
	turns := float64(r.Original * frequency / (2 * math.Pi))
	kept := min(max((turns-r.Low)/(r.High-r.Low), 0), 1)
	return frequency * (kept + (1-kept)/r.Factor)
}

// applyYaRN blends likewise, but in step with a pair's number. It also sharpens the scores.
func (r *ropeSettings) applyYaRN(p *Pattern) {
	pairs, stretch := float64(len(p.Frequencies)), r.stretch()
	pairThatTurns := func(times float64) float64 {
		return pairs * math.Log(r.Original/(2*math.Pi*times)) / math.Log(*r.Theta)
	}
	low, high := pairThatTurns(cmp.Or(r.Fast, 32)), pairThatTurns(cmp.Or(r.Slow, 1))
	if r.Truncate == nil || *r.Truncate {
		low, high = math.Floor(low), math.Ceil(high)
	}
	low, high = max(low, 0), min(high, 2*pairs-1)
	p.change(func(pair int, frequency float64) float64 {
		slowed := min(max((float64(pair)-low)/cmp.Or(high-low, 0.001), 0), 1)
		return frequency * (1 - slowed + slowed/stretch)
	})
	gainOf := func(weight float64) float64 { return 1 + float64(0.1*weight*math.Log(max(stretch, 1))) }
	usual := gainOf(1)
	if r.Weight != 0 && r.WeightOfAll != 0 {
		usual = gainOf(r.Weight) / gainOf(r.WeightOfAll)
	}
	p.Gain = cmp.Or(r.Gain, usual)
}

// applyLongRoPE gives a text one set of frequencies up to the first context,
// and another from its start once it is longer.
func (c *config) applyLongRoPE(r ropeSettings, p *Pattern) {
	if c.longAfter != 0 && c.longAfter != int(r.Original) {
		c.Refuse(r.key, "all blocks must have one original_max_position_embeddings")
	}
	c.longAfter = int(min(r.Original, largestSize))
	long := Pattern{Frequencies: slices.Clone(p.Frequencies)}
	long.change(func(pair int, frequency float64) float64 { return frequency / r.Long[pair] })
	p.change(func(pair int, frequency float64) float64 { return frequency / r.Short[pair] })
	p.LongFrequencies = long.Frequencies
	p.Gain = cmp.Or(r.Gain, math.Sqrt(1+math.Log(max(r.stretch(), 1))/math.Log(r.Original)))
}
