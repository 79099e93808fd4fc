package grammar

import (
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

func needsEscape(r rune) bool { return r < ' ' || r == '"' || r == '\\' }

// everyText is the automaton of a string that has no pattern.
var everyText = &automaton{classes: []rune{0}, moves: []int32{0}, accepts: []bool{true}}

// A stringSet is the strings that an automaton accepts, within some lengths.
type stringSet struct {
	*automaton
	least, most int // characters; the second may be never
	// shortest has the fewest characters that end a string, by its length up to least, and then by its state.
	shortest [][]int32
	isOpen   []bool // for the states from which no characters lead to a dead end
}

func newStringSet(a *automaton, least, most int, work *budget) (*stringSet, error) {
	s := &stringSet{automaton: a, least: least, most: most}
	if a == everyText {
		return s, nil
	}
	if err := work.spend((least + 2) * len(a.moves) / 8); err != nil {
		return nil, err
	}
	if err := work.spend(2 * least); err != nil {
		return nil, err
	}
	s.shortest = make([][]int32, least+1)
	s.shortest[least] = a.distancesToEnd()
	for length := least - 1; length >= 0; length-- {
		s.shortest[length] = s.oneEarlier(s.shortest[length+1])
	}
	isDeadEnd := func(state int32) bool { return state == dead || s.shortest[least][state] == never }
	toDeadEnd := a.distances(func(state int32) bool { return slices.ContainsFunc(a.movesOf(state), isDeadEnd) })
	for _, distance := range toDeadEnd {
		s.isOpen = append(s.isOpen, distance == never)
	}
	return s, nil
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

// A text is the strings of a set, or only one of them, as some notation writes them.
type text struct {
	Rule
	set  *stringSet
	only *string
}

// newText returns nil if there are none.
func newText(set *stringSet, only *string, in notation) Rule {
	t := &text{set: set, only: only}
	t.Rule = t.in(in)
	if t.Rule == nil {
		return nil
	}
	return t
}

func (t *text) in(s notation) Rule {
	start := stringRest{set: t.set, end: s.closeText}
	switch {
	case t.only != nil:
		if quoted, fits := s.quote(*t.only); fits {
			return quoted
		}
	case !start.canEnd():
	case s.closeText == "":
		return Sequence(Literal(`"`), start)
	default:
		return Sequence(Literal(s.openText), start)
	}
	return nil
}

func (s *stringSet) has(text string) bool {
	rest, isAlive := stringRest{set: s}, true
	for _, r := range text {
		if isAlive {
			rest, isAlive = rest.after(r)
		}
	}
	return isAlive && rest.isWhole()
}

// A stringRest is what is left of a string, with its closing quote.
type stringRest struct {
	set    *stringSet
	state  int32
	length int // which stops growing once it no longer matters

	// Unless end is empty, it stands for the quote, and there are no escapes. The string so far ends with some of it.
	end     string
	matched int
}

func (s stringRest) isWhole() bool { return s.set.accepts[s.state] && s.length >= s.set.least }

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
	if s.end != "" {
		s.matched = matchedAfter(s.end, s.matched, byte(min(r, utf8.RuneSelf)))
	}
	return s, s.state != dead && s.canEnd() && (s.end == "" || s.matched < len(s.end))
}

// plainRoom returns how many characters may follow, whatever they are.
func (s stringRest) plainRoom() int {
	if s.end != "" && (s.matched > 0 || isPlain(s.end)) { // a plain token might complete it
		return 0
	}
	if s.set.automaton == everyText || s.set.most == never && s.set.isOpen[s.state] {
		return s.set.most - s.length
	}
	return 0
}

// allowsAny reports whether some character from first to last may follow.
func (s stringRest) allowsAny(first, last rune) bool {
	if isSurrogate(last) {
		last = firstSurrogate - 1
	}
	for r := first; r <= last; r = s.set.lastOfClass(r) + 1 {
		if _, isAlive := s.after(r); isAlive {
			return true
		}
	}
	return false
}

func (s stringRest) take(m *machine, r rune, rest *stack) {
	if next, isAlive := s.after(r); isAlive {
		m.keep(rest, next)
	}
}

func (s stringRest) step(m *machine, b byte, rest *stack) {
	if s.end != "" && s.isWhole() {
		Literal(s.end).step(m, b, rest)
	}
	switch size := bits.LeadingZeros8(^b); {
	case s.end != "" && b < utf8.RuneSelf:
		s.take(m, rune(b), rest)
	case b == '"' && s.isWhole():
		m.keep(rest)
	case b == '\\' && (s.allowsAny(0, ' '-1) || s.allowsAny('"', '"') || s.allowsAny('\\', '\\') || s.spellsAll()):
		m.keep(rest, escape{s})
	case b < utf8.RuneSelf && !needsEscape(rune(b)):
		s.take(m, rune(b), rest)
	case size >= 2 && size <= utf8.UTFMax:
		lowest := [...]rune{2: 0x80, 3: 0x800, 4: 0x10000}[size]
		p := partial{before: s, digitBits: 6, digitsLeft: size, lowest: lowest, highest: unicode.MaxRune}
		p.add(m, rune(b&(0x7f>>size)), rest)
	}
}

// spellsAll reports whether \u may stand for any character. Under a pattern it is only for those that need it.
func (s stringRest) spellsAll() bool { return s.set.automaton == everyText && s.length < s.set.most }

func (stringRest) mayBeEmpty() bool { return false }

// An escape follows a backslash.
type escape struct{ before stringRest }

func (e escape) step(m *machine, b byte, rest *stack) {
	if at := strings.IndexByte(`"\bfnrt/`, b); at >= 0 {
		e.before.take(m, rune("\"\\\b\f\n\r\t/"[at]), rest)
	}
	if b == 'u' {
		p := partial{before: e.before, digitBits: 4, digitsLeft: 5, highest: ' ' - 1}
		if e.before.spellsAll() {
			p.highest = 0xffff
		}
		p.add(m, 0, rest)
	}
}

func (escape) mayBeEmpty() bool { return false }

// A partial is a character of which only the first digits have come: bytes of UTF-8, or the hexadecimals of \u.
type partial struct {
	before                stringRest
	value                 rune
	digitBits, digitsLeft int
	lowest, highest       rune
}

func (p partial) step(m *machine, b byte, rest *stack) {
	if p.digitBits == 6 {
		if !utf8.RuneStart(b) {
			p.add(m, rune(b&0x3f), rest)
		}
	} else if digit := strings.IndexByte("0123456789abcdef0123456789ABCDEF", b); digit >= 0 {
		p.add(m, rune(digit%16), rest)
	}
}

func (p partial) add(m *machine, digit rune, rest *stack) {
	p.value = p.value<<p.digitBits | digit
	p.digitsLeft--
	first := p.value << (p.digitBits * p.digitsLeft)
	last := first + 1<<(p.digitBits*p.digitsLeft) - 1
	if !p.before.allowsAny(max(first, p.lowest), min(last, p.highest)) {
		return
	}
	isAlike := first >= p.lowest && last <= min(p.highest, p.before.set.lastOfClass(first)) && !isSurrogate(last)
	switch {
	case p.digitsLeft == 0:
		p.before.take(m, first, rest)
	case isAlike && p.digitBits == 6: // which spares a state for each start of a character
		next, _ := p.before.after(first)
		m.keep(rest, continuation(p.digitsLeft), next)
	default:
		m.keep(rest, p)
	}
}

func (partial) mayBeEmpty() bool { return false }

// A continuation is so many last bytes of a character.
type continuation int

func (c continuation) step(m *machine, b byte, rest *stack) {
	switch {
	case utf8.RuneStart(b):
	case c == 1:
		m.keep(rest)
	default:
		m.keep(rest, c-1)
	}
}

func (continuation) mayBeEmpty() bool { return false }
