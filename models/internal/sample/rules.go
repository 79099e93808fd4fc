package sample

import "slices"

// Rules are what a model's folder says of its tokens, as transformers reads it. They hold under any Settings.
type Rules struct {
	Banned, BannedFirst []int
	// Biased are runs of tokens whose last one gets a bias after the others. A bad word's is −Inf.
	Biased []BiasedRun
	// No end token comes before the text has MinLength tokens, and the answer MinNewTokens.
	Ends                    []int
	MinLength, MinNewTokens int
	NoRepeatedRun           int // the length of the runs of tokens that may come only once, or 0
}

// A BiasedRun has at least one token.
type BiasedRun struct {
	Tokens []int
	Bias   float32
}

// add leaves out a token that a draft lacks.
func (c *Scratch) add(bias float32, tokens ...int) {
	for _, token := range tokens {
		if token < len(c.scores) {
			c.adjustable()[token] += bias
		}
	}
}

func applyRules(c *Scratch) error {
	if c.liftsRules {
		return nil
	}
	r, answered := &c.Rules, len(c.before)-c.promptLength
	c.add(banned[0], r.Banned...)
	if answered == 0 {
		c.add(banned[0], r.BannedFirst...)
	}
	if len(c.before) < r.MinLength || answered < r.MinNewTokens {
		c.add(banned[0], r.Ends...)
	}
	for _, run := range r.Biased {
		if last := len(run.Tokens) - 1; endsWith(c.before, run.Tokens[:last]) {
			c.add(run.Bias, run.Tokens[last])
		}
	}
	for end := r.NoRepeatedRun; r.NoRepeatedRun > 0 && end <= len(c.before); end++ {
		if endsWith(c.before, c.before[end-r.NoRepeatedRun:end-1]) {
			c.add(banned[0], c.before[end-1])
		}
	}
	return nil
}

func endsWith(tokens, end []int) bool {
	return len(end) <= len(tokens) && slices.Equal(tokens[len(tokens)-len(end):], end)
}
