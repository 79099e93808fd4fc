package grammar

import (
	"slices"
	"unicode/utf8"

	"github.com/packmul/packmul/models/internal/budget"
)

// everyText is the automaton of a string that has no pattern.
var everyText = &automaton{classes: []rune{0}, moves: []int32{0}, accepts: []bool{true}}

var everyString = &stringSet{automaton: everyText, limits: noLimits}

// A stringSet is the strings that an automaton accepts, within some lengths in characters.
type stringSet struct {
	*automaton
	limits
	// shortest has the fewest characters that end a string, by its length up to least, and then by its state.
	shortest [][]int32
	isOpen   []bool // for the states from which no plain characters lead to a dead end
}

// newStringSet returns nil if it would be empty, or if the budget is spent.
func newStringSet(a *automaton, lengths limits, work *budget.Budget) *stringSet {
	s := &stringSet{automaton: a, limits: lengths}
	if a != everyText {
		const sliceBytes = 24
		fits := work.Allocate(s.least+4, sliceBytes+4*len(a.accepts)) && work.Spend((s.least+4)*(2+len(a.moves)/8))
		if !fits {
			return nil
		}
		s.measure()
	}
	if !(stringRest{set: s}).canEnd() {
		return nil
	}
	return s
}

func (s *stringSet) measure() {
	s.shortest = make([][]int32, s.least+1)
	s.shortest[s.least] = s.distancesToEnd()
	for length := s.least - 1; length >= 0; length-- {
		s.shortest[length] = s.oneEarlier(s.shortest[length+1])
	}
	hasPlain := make([]bool, len(s.classes))
	for class, first := range s.classes {
		for r := first; r <= s.lastOfClass(first) && !hasPlain[class]; r++ {
			hasPlain[class] = isPlainCharacter(r)
		}
	}
	toDeadEnd := s.distances(func(from int32) bool {
		for class, to := range s.movesOf(from) {
			if hasPlain[class] && (to == dead || s.shortest[s.least][to] == never) {
				return true
			}
		}
		return false
	})
	for _, distance := range toDeadEnd {
		s.isOpen = append(s.isOpen, distance == never)
	}
}

func (s *stringSet) oneEarlier(later []int32) []int32 {
	earlier := slices.Repeat([]int32{never}, len(later))
	for from := range earlier {
		for _, to := range s.movesOf(int32(from)) {
			if to != dead {
				earlier[from] = min(earlier[from], later[to]+1)
			}
		}
	}
	return earlier
}

// A stringRest is what is left of a string, with its closing quote.
type stringRest struct {
	set    *stringSet
	state  int32
	length int // which stops growing once it no longer matters
	// except are texts that it may not be. The set must let each of them grow into one that it may.
	except fork

	// Unless end is empty, it stands for the quote, and there are no escapes. The string so far ends with some of it.
	end     string
	matched int
}

func (s stringRest) isWhole() bool {
	return s.set.accepts[s.state] && s.length >= s.set.least && !s.except.hasWhole()
}

func (s stringRest) canEnd() bool {
	needed := max(0, s.set.least-s.length)
	if s.set.shortest != nil {
		needed = int(s.set.shortest[min(s.length, s.set.least)][s.state])
	}
	return needed < never && s.length+needed <= s.set.most
}

func (s stringRest) after(r rune) (stringRest, bool) {
	s.state = s.set.next(s.state, r)
	if s.length < s.set.least || s.set.most < never {
		s.length++
	}
	if !s.except.isEmpty() {
		s.except = s.except.afterCharacter(r)
	}
	if s.end != "" {
		s.matched = matchedAfter(s.end, s.matched, byte(min(r, utf8.RuneSelf)))
	}
	return s, s.state != dead && s.canEnd() && (s.end == "" || s.matched < len(s.end))
}

func (s stringRest) plainRoom() int {
	switch {
	case s.end != "" && mayEndInPlainToken(s.end, s.end[:s.matched]):
		return 0
	case s.set.automaton == everyText || s.set.most == never && s.set.isOpen[s.state]:
		return s.set.most - s.length
	}
	return 0
}

func (s stringRest) allowsAny(m *machine, first, last rune) bool {
	for r := first; r <= last && m.Spend(1); r = s.set.lastOfClass(r) + 1 {
		if _, isAlive := s.after(r); isAlive {
			return true
		}
	}
	return false
}

// treatsAlike reports whether all characters from first to last lead to the same place.
func (s stringRest) treatsAlike(m *machine, first, last rune) bool {
	isExcepted := !s.except.isEmpty() && listRest{fork: s.except}.allowsAny(m, first, last)
	return last <= s.set.lastOfClass(first) && !isExcepted
}

// escapable leaves a date's digits alone, since Go's time.Time reads no escapes.
func (s stringRest) escapable() []characterRange {
	if s.set.automaton == everyText && s.except.isEmpty() {
		return everyCharacter
	}
	return escapedUnderPattern
}

func (s stringRest) take(m *machine, r rune, rest *stacks) {
	if next, isAlive := s.after(r); isAlive {
		m.keep(rest, next)
	}
}

func (s stringRest) step(m *machine, b byte, rest *stacks) {
	if s.end != "" && s.isWhole() {
		Literal(s.end).step(m, b, rest)
	}
	switch {
	case b >= utf8.RuneSelf:
		startCharacter(m, s, b, rest)
	case s.end != "" || !needsEscape(rune(b)):
		s.take(m, rune(b), rest)
	case b == '"' && s.isWhole():
		m.keep(rest)
	case b == '\\':
		keepEscapes(m, s, rest)
	}
}

func (stringRest) mayBeEmpty() bool { return false }
