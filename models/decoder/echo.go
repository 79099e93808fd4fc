package decoder

import "math/bits"

// longestEcho is the longest match that is looked for. A longer one is no better a sign.
const longestEcho = 16

// An echo guesses that a text goes on as it did the last time that it had the same ending.
//
// It learns how often that is right, for each length of the match, from every token. That costs no row.
type echo struct {
	right, tried [5]float64 // for matches of 1, 2 to 3, 4 to 7, 8 to 15, and 16 tokens
}

// usualChances are where each request starts. They count as a few tries.
var usualChances = [5]float64{0.1, 0.3, 0.55, 0.8, 0.93}

// match returns the place after the latest of the longest earlier matches of a text's ending, and its length.
func match(tokens []int) (next, length int) {
	last := len(tokens) - 1
	for end := last - 1; end >= length && length < longestEcho; end-- {
		n := 0
		for n <= end && n < longestEcho && tokens[end-n] == tokens[last-n] {
			n++
		}
		if n > length {
			next, length = end+1, n
		}
	}
	return next, length
}

func class(length int) int { return bits.Len(uint(min(length, longestEcho))) - 1 }

func (e *echo) learn(before []int, token int) {
	const memory = 0.97
	next, length := match(before)
	if length == 0 {
		return
	}
	c := class(length)
	e.right[c], e.tried[c] = memory*e.right[c], memory*e.tried[c]+1
	if before[next] == token {
		e.right[c]++
	}
}

// guess returns up to so many tokens, and for each the chance that it and all before it are right.
func (e *echo) guess(tokens []int, most int) (guesses []int, chances []float64) {
	const usualTries = 4
	next, length := match(tokens)
	chance := 1.0
	for i := 0; i < most && length > 0; i++ {
		if next+i < len(tokens) {
			guesses = append(guesses, tokens[next+i])
		} else { // the text repeats with a short period
			guesses = append(guesses, guesses[next+i-len(tokens)])
		}
		c := class(length + i)
		chance *= (e.right[c] + usualTries*usualChances[c]) / (e.tried[c] + usualTries)
		chances = append(chances, chance)
	}
	return guesses, chances
}
