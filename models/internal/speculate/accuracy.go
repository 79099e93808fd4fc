package speculate

import (
	"math"
	"sort"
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

// accuracy learns how likely a draft's guess is to be right.
type accuracy struct {
	usual    float64
	all      tally
	byMargin [len(margins) + 1]tally
}

func newAccuracy(usual float64) accuracy { return accuracy{usual: usual} }

func classOf(margin float32) int {
	return sort.Search(len(margins), func(i int) bool { return margin < margins[i] })
}

func (a *accuracy) overall() float64 { return a.all.chance(a.usual) }

func (a *accuracy) at(margin float32) float64 {
	class := classOf(margin)
	// A close call is nearly a toss, and each class up halves the chance of a miss or better.
	usual := 1 - 0.5*math.Pow(0.5, float64(class))
	return a.byMargin[class].chance(usual * min(1, a.usual/0.9))
}

func (a *accuracy) learn(margin float32, isRight bool) {
	const memory = 0.99
	a.all.learn(isRight, memory)
	a.byMargin[classOf(margin)].learn(isRight, memory)
}

func (a *accuracy) giveUp() { a.all = tally{tried: 100} }
