package speculate

import (
	"math"
	"sort"

	"github.com/packmul/packmul/models/internal/sample"
)

// A tally is how often guesses of one kind have been right of late.
type tally struct{ right, tried float64 }

// learn lets older tries fade.
func (t *tally) learn(isRight bool, memory float64) {
	t.right *= memory
	t.tried = memory*t.tried + 1
	if isRight {
		t.right++
	}
}

// chance starts from a usual one, which counts as a few tries.
func (t *tally) chance(usual float64) float64 {
	const usualTries = 5
	return (t.right + usualTries*usual) / (t.tried + usualTries)
}

// margins divide a draft's guesses by how many logits they beat its second choice.
var margins = [...]float32{0.15, 0.4, 0.8, 1.6, 3.2}

// accuracy learns how likely a draft's guess is to be right, and each of its rivals.
type accuracy struct {
	usual    float64
	all      tally
	byMargin [len(margins) + 1]tally
	rivals   [sample.Rivals][len(margins)]tally
}

func newAccuracy(usual float64) accuracy { return accuracy{usual: usual} }

func classOf(margin float32) int {
	return sort.Search(len(margins), func(i int) bool { return margin < margins[i] })
}

func (a *accuracy) overall() float64 { return a.all.chance(a.usual) }

// usualMiss says that a close call is nearly a toss, and that each class up halves the chance of a miss or better.
func usualMiss(class int) float64 { return 0.5 * math.Pow(0.5, float64(class)) }

func (a *accuracy) of(c sample.Choice) float64 {
	class := classOf(c.Rivals[0].Margin)
	return a.byMargin[class].chance((1 - usualMiss(class)) * min(1, a.usual/0.9))
}

func (a *accuracy) ofRival(place int, margin float32) float64 {
	const secondsShare = 0.7 // of the misses
	class := classOf(margin)
	if class == len(margins) {
		return 0
	}
	return a.rivals[place][class].chance(usualMiss(class) * secondsShare / float64(1+place))
}

func (a *accuracy) learn(c sample.Choice, right int) {
	const memory = 0.99
	a.all.learn(c.Token == right, memory)
	a.byMargin[classOf(c.Rivals[0].Margin)].learn(c.Token == right, memory)
	for place, rival := range c.Rivals {
		if class := classOf(rival.Margin); class < len(margins) {
			a.rivals[place][class].learn(rival.Token == right, memory)
		}
	}
}

func (a *accuracy) giveUp() { a.all = tally{tried: 100} }
