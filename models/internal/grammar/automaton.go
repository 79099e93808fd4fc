package grammar

import (
	"slices"
	"unicode"

	"github.com/packmul/packmul/models/internal/budget"
)

// An automaton is a DFA over characters, for the inside of a string or for a number. It starts in state 0.
type automaton struct {
	// classes holds the first character of each run of characters that it treats alike. The first is 0.
	classes []rune
	moves   []int32 // by state and class, or dead
	accepts []bool
}

const dead = -1

// A walk describes an automaton whose states are values of some type.
type walk[S comparable] struct {
	classes []rune
	start   S
	next    func(S, rune) (S, bool)
	accepts func(S) bool
}

// noText is the automaton that accepts nothing.
var noText = &automaton{classes: []rune{0}, moves: []int32{dead}, accepts: []bool{false}}

// explore lists all the states of a walk. It returns noText if the budget is spent.
func explore[S comparable](w walk[S], work *budget.Budget) *automaton {
	if !work.Spend(20 + 3*len(w.classes)) {
		return noText
	}
	a := &automaton{classes: slices.Compact(slices.Sorted(slices.Values(append(w.classes, 0))))}
	a.classes = slices.DeleteFunc(a.classes, func(r rune) bool { return r > unicode.MaxRune })
	numbers := map[S]int32{w.start: 0}
	for queue := []S{w.start}; len(queue) > 0; queue = queue[1:] {
		const stateSteps, stateBytes, moveBytes = 10, 64, 16
		if !work.Spend(stateSteps+2*len(a.classes)) || !work.Allocate(1, stateBytes+moveBytes*len(a.classes)) {
			return noText
		}
		a.accepts = append(a.accepts, w.accepts(queue[0]))
		for _, r := range a.classes {
			next, isAlive := w.next(queue[0], r)
			if !isAlive || isSurrogate(r) && a.lastOfClass(r) < firstAfterSurrogates {
				a.moves = append(a.moves, dead)
				continue
			}
			number, isKnown := numbers[next]
			if !isKnown {
				number = int32(len(numbers))
				numbers[next] = number
				queue = append(queue, next)
			}
			a.moves = append(a.moves, number)
		}
	}
	return a
}

const firstSurrogate, firstAfterSurrogates = 0xd800, 0xe000

func isSurrogate(r rune) bool { return r >= firstSurrogate && r < firstAfterSurrogates }

// singly returns the classes that set each of some characters apart.
func singly(characters string) (classes []rune) {
	for _, r := range characters {
		classes = append(classes, r, r+1)
	}
	return classes
}

func (a *automaton) classOf(r rune) int {
	class, isFirst := slices.BinarySearch(a.classes, r)
	if isFirst {
		return class
	}
	return class - 1
}

func (a *automaton) lastOfClass(r rune) rune {
	if next := a.classOf(r) + 1; next < len(a.classes) {
		return a.classes[next] - 1
	}
	return unicode.MaxRune
}

func (a *automaton) movesOf(state int32) []int32 {
	return a.moves[int(state)*len(a.classes):][:len(a.classes)]
}

func (a *automaton) next(state int32, r rune) int32 { return a.movesOf(state)[a.classOf(r)] }

// never is the distance of a goal that cannot be reached.
const never = 1 << 30

// distances returns the fewest moves from each state to one that is a goal.
func (a *automaton) distances(isGoal func(state int32) bool) []int32 {
	// The moves into each state are a chain, through earlier.
	type arrival struct{ from, earlier int32 }
	arrivals := []arrival{{}}
	latest := make([]int32, len(a.accepts))
	distances := slices.Repeat([]int32{never}, len(a.accepts))
	var queue []int32
	for from := range int32(len(a.accepts)) {
		for _, to := range a.movesOf(from) {
			if to != dead && (latest[to] == 0 || arrivals[latest[to]].from != from) {
				arrivals = append(arrivals, arrival{from, latest[to]})
				latest[to] = int32(len(arrivals) - 1)
			}
		}
		if isGoal(from) {
			distances[from] = 0
			queue = append(queue, from)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for at := latest[queue[0]]; at != 0; at = arrivals[at].earlier {
			if from := arrivals[at].from; distances[from] == never {
				distances[from] = distances[queue[0]] + 1
				queue = append(queue, from)
			}
		}
	}
	return distances
}

func (a *automaton) distancesToEnd() []int32 {
	return a.distances(func(state int32) bool { return a.accepts[state] })
}

func (a *automaton) matches(text string) bool {
	state := int32(0)
	for _, r := range text {
		state = a.next(state, r)
		if state == dead {
			return false
		}
	}
	return a.accepts[state]
}

// both returns the automaton of the texts that two accept.
func both(a, b *automaton, work *budget.Budget) *automaton {
	if a == everyText || a == b {
		return b
	}
	return explore(walk[[2]int32]{
		classes: slices.Concat(a.classes, b.classes),
		next: func(s [2]int32, r rune) ([2]int32, bool) {
			s = [2]int32{a.next(s[0], r), b.next(s[1], r)}
			return s, s[0] != dead && s[1] != dead
		},
		accepts: func(s [2]int32) bool { return a.accepts[s[0]] && b.accepts[s[1]] },
	}, work)
}

// complement returns the automaton of the texts that another does not accept.
func complement(a *automaton, work *budget.Budget) *automaton {
	return explore(walk[int32]{
		classes: slices.Clone(a.classes),
		next: func(s int32, r rune) (int32, bool) {
			if s == dead {
				return dead, true
			}
			return a.next(s, r), true
		},
		accepts: func(s int32) bool { return s == dead || !a.accepts[s] },
	}, work)
}

// noneOf returns the automaton of all texts but a list's.
func noneOf(l *list, work *budget.Budget) *automaton {
	w := walk[fork]{start: l.whole(), accepts: func(f fork) bool { return !f.hasWhole() }}
	for _, text := range l.texts {
		if work.Allocate(len(text), 32) {
			w.classes = append(w.classes, singly(text)...)
		}
	}
	w.next = func(f fork, r rune) (fork, bool) {
		work.Spend(2)
		return f.afterCharacter(r), true
	}
	return explore(w, work)
}
