package speculate

import "math/bits"

// longestMatch is the longest n-gram that is looked for. A longer one is no better a sign.
const longestMatch = 16

// An n-gram lookup guesses that a text goes on as it did the last time that it had the same ending.
//
// It learns how often that is right, for each length of the match, from every token. That costs no row.
type lookup [5]tally // for matches of 1, 2 to 3, 4 to 7, 8 to 15, and 16 tokens

// usualChances are where each request starts.
var usualChances = [len(lookup{})]float64{0.1, 0.3, 0.55, 0.8, 0.93}

// match returns the place after the latest of the longest earlier matches of a text's ending, and its length.
func match(tokens []int) (next, length int) {
	last := len(tokens) - 1
	for end := last - 1; end >= length && length < longestMatch; end-- {
		n := 0
		for n <= end && n < longestMatch && tokens[end-n] == tokens[last-n] {
			n++
		}
		if n > length {
			next, length = end+1, n
		}
	}
	return next, length
}

func lengthClass(length int) int { return bits.Len(uint(min(length, longestMatch))) - 1 }

func (l *lookup) learn(before []int, token int) {
	const memory = 0.97
	if next, length := match(before); length > 0 {
		l[lengthClass(length)].learn(before[next] == token, memory)
	}
}

// guess returns up to so many tokens, and for each the chance that it and all before it are right.
func (l *lookup) guess(tokens []int, most int) (guesses []int, chances []float64) {
	next, length := match(tokens)
	chance := 1.0
	for i := 0; i < most && length > 0; i++ {
		if next+i < len(tokens) {
			guesses = append(guesses, tokens[next+i])
		} else { // the text repeats with a short period
			guesses = append(guesses, guesses[next+i-len(tokens)])
		}
		class := lengthClass(length + i)
		chance *= l[class].chance(usualChances[class])
		chances = append(chances, chance)
	}
	return guesses, chances
}
