package speculate

import (
	"cmp"
	"slices"
)

const (
	maxLeaves = 3
	// A further row costs at least this share of a pass, whatever noise says.
	leastRowShare = 0.03
)

// A Leaf is another choice for one of a sequence's guesses. No guess follows it.
type Leaf struct {
	Guess  int // the one that it stands in for
	Token  int
	chance float64
}

// ClearGuesses takes away the guesses and their leaves.
func (s *Sequence) ClearGuesses() { s.Guesses, s.Leaves = s.Guesses[:0], s.Leaves[:0] }

// addLeaves checks the draft's second and third choices too, where one is worth more tokens than its row would give at
// a rate. Rows are cheap only while there is one sequence.
func (d *Draft) addLeaves(s *Sequence, prices Prices, rate float64) {
	reached := 1.0
	for i, choice := range s.choices {
		for place, rival := range choice.Rivals {
			if chance := reached * d.accuracy.ofRival(place, rival.Margin); chance > 0 {
				s.Leaves = append(s.Leaves, Leaf{Guess: i, Token: rival.Token, chance: chance})
			}
		}
		reached *= d.accuracy.of(choice)
	}
	slices.SortStableFunc(s.Leaves, func(a, b Leaf) int { return cmp.Compare(b.chance, a.chance) })
	// A leaf reads the cache by itself.
	attending := prices.Pass(1) * float64(s.State.Bytes()) / float64(s.State.Bytes()+d.exactBytes)
	taken := 0
	for ; taken < min(len(s.Leaves), maxLeaves); taken++ {
		rows := len(s.Guesses) + taken
		checking := max(withGuesses(prices, 1, rows+1)-withGuesses(prices, 1, rows), leastRowShare*prices.Pass(1))
		if s.Leaves[taken].chance < rate*max(checking, attending) {
			break
		}
	}
	s.Leaves = s.Leaves[:taken]
	slices.SortStableFunc(s.Leaves, func(a, b Leaf) int { return cmp.Compare(a.Guess, b.Guess) })
}
