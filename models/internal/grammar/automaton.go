package grammar

import (
	"errors"
	"slices"
	"unicode"
)

// An automaton is a DFA over characters, for the inside of a string or for a number. It starts in state 0.
type automaton struct {
	// classes holds the first character of each run of characters that it treats alike. The first is 0.
	classes []rune
	moves   []int32 // by state and class, or dead
	accepts []bool
}

const dead = -1

var errTooComplex = errors.New("it is past the limit on a schema's complexity")

// A budget is the work that one schema may still take, in units of about 30 ns.
type budget int

const wholeBudget = 6_000_000

func (b *budget) spend(units int) error {
	*b -= budget(units)
	if *b < 0 {
		return errTooComplex
	}
	return nil
}

// A walk describes an automaton whose states are values of some type.
type walk[S comparable] struct {
	classes []rune
	start   S
	next    func(S, rune) (S, bool)
	accepts func(S) bool
}

// explore lists all the states of a walk.
func explore[S comparable](w walk[S], work *budget) (*automaton, error) {
	a := &automaton{classes: slices.Compact(slices.Sorted(slices.Values(append(w.classes, 0))))}
	a.classes = slices.DeleteFunc(a.classes, func(r rune) bool { return r > unicode.MaxRune })
	numbers := map[S]int32{w.start: 0}
	for queue := []S{w.start}; len(queue) > 0; queue = queue[1:] {
		const stateCost = 10
		if err := work.spend(2*len(a.classes) + stateCost); err != nil {
			return nil, err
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
	return a, nil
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

// both returns the automaton of the texts that two accept.
func both(a, b *automaton, work *budget) (*automaton, error) {
	return explore(walk[[2]int32]{
		classes: slices.Concat(a.classes, b.classes),
		next: func(s [2]int32, r rune) ([2]int32, bool) {
			s = [2]int32{a.next(s[0], r), b.next(s[1], r)}
			return s, s[0] != dead && s[1] != dead
		},
		accepts: func(s [2]int32) bool { return a.accepts[s[0]] && b.accepts[s[1]] },
	}, work)
}

// noneOf returns the automaton of all texts but some.
func noneOf(texts []string, work *budget) (*automaton, error) {
	const other = "\xff"
	w := walk[string]{}
	isStart := map[string]bool{}
	isWhole := map[string]bool{}
	for _, text := range texts {
		w.classes = append(w.classes, singly(text)...)
		for end := range text {
			isStart[text[:end]] = true
		}
		isWhole[text] = true
	}
	w.next = func(seen string, r rune) (string, bool) {
		seen += string(r)
		if isStart[seen] || isWhole[seen] {
			return seen, true
		}
		return other, true
	}
	w.accepts = func(seen string) bool { return !isWhole[seen] }
	return explore(w, work)
}
