package grammar

import (
	"maps"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// A list is some texts in order, each once.
type list struct {
	texts  []string
	isJSON bool // so that a string's character may also come as \u
}

// newList may reorder the texts.
func newList(texts []string, isJSON bool) *list {
	slices.Sort(texts)
	return &list{slices.Compact(texts), isJSON}
}

func (l *list) whole() fork { return fork{list: l, end: int32(len(l.texts))} }

// A fork is a node of a list's trie: the texts from first up to end, which share so many bytes.
type fork struct {
	*list
	first, end, depth int32
}

func (f fork) isEmpty() bool { return f.first == f.end }

func (f fork) restOf(i int32) string { return f.texts[i][f.depth:] }

// hasWhole reports whether the first text ends here.
func (f fork) hasWhole() bool { return !f.isEmpty() && f.restOf(f.first) == "" }

// search returns the first text whose rest meets a condition, as all later ones then do.
func (f fork) search(meets func(rest string) bool) int32 {
	count := int(f.end - f.first)
	return f.first + int32(sort.Search(count, func(i int) bool { return meets(f.restOf(f.first + int32(i))) }))
}

// searchByte is search for the first text whose next byte is at least b. None may end here.
func (f fork) searchByte(b int) int32 {
	first, end := f.first, f.end
	for first < end {
		middle := (first + end) / 2
		if int(f.texts[middle][f.depth]) < b {
			first = middle + 1
		} else {
			end = middle
		}
	}
	return first
}

func (f fork) afterByte(b byte) fork {
	if f.hasWhole() {
		f.first++
	}
	f.first = f.searchByte(int(b))
	f.end = f.searchByte(int(b) + 1)
	f.depth++
	return f
}

// afterCharacter returns the zero fork if no text is left.
func (f fork) afterCharacter(r rune) fork {
	for _, b := range []byte(string(r)) {
		f = f.afterByte(b)
	}
	if f.isEmpty() {
		return fork{}
	}
	return f
}

// A menu says which of a list's texts may come, and what follows each. Menus are comparable.
type menu interface {
	offers(text int32) bool
	follow(text int32) []Rule
	// hasRivals reports whether a text that is not on the list may come in its place.
	hasRivals() bool
}

// A listRest is what is left of any of a fork's texts. Its first and last are on offer, and none ends here.
type listRest struct {
	fork
	menu menu // nil: all are on offer, and nothing follows
}

// Texts is any one of some texts, none of which is empty. A step costs the same however many there are.
func Texts(texts []string) Rule { return listRest{fork: newList(slices.Clone(texts), false).whole()} }

type branches struct{ then []Rule }

// Branches is any one of some texts, and then that text's rule.
func Branches(rules map[string]Rule) Rule {
	l := newList(slices.Collect(maps.Keys(rules)), false)
	b := &branches{}
	for _, text := range l.texts {
		b.then = append(b.then, rules[text])
	}
	return listRest{l.whole(), b}
}

func (*branches) offers(int32) bool { return true }

func (b *branches) follow(text int32) []Rule { return b.then[text:][:1] }

func (*branches) hasRivals() bool { return false }

// offered narrows a fork to its first and last text on offer.
func (l listRest) offered(m *machine, f fork) fork {
	if l.menu == nil {
		return f
	}
	before := f.end - f.first
	for !f.isEmpty() && !l.menu.offers(f.first) {
		f.first++
	}
	for !f.isEmpty() && !l.menu.offers(f.end-1) {
		f.end--
	}
	m.Spend(int(before-(f.end-f.first)) / 4)
	return f
}

func (l listRest) step(m *machine, b byte, rest *stacks) {
	l.moveTo(m, l.afterByte(b), rest)
	if b == '\\' && l.takesEscapes() && mayBeEscaped(m, l, 0, utf8.MaxRune) {
		m.keep(rest, unicodeEscapeOf(l))
	}
}

func (l listRest) moveTo(m *machine, f fork, rest *stacks) {
	f = l.offered(m, f)
	if f.hasWhole() {
		var then []Rule
		if l.menu != nil {
			then = l.menu.follow(f.first)
		}
		m.keep(rest, then...)
		f.first++
		f = l.offered(m, f)
	}
	if !f.isEmpty() {
		m.keep(rest, listRest{f, l.menu})
	}
}

func (listRest) mayBeEmpty() bool { return false }

// takesEscapes reports whether the next character is still to be chosen. One that is forced has only its own spelling.
func (l listRest) takesEscapes() bool {
	if !l.isJSON || l.isEmpty() {
		return false
	}
	first := l.restOf(l.first)
	_, size := utf8.DecodeRuneInString(first)
	return !strings.HasPrefix(l.restOf(l.end-1), first[:size]) || l.menu != nil && l.menu.hasRivals()
}

func (listRest) escapable() []characterRange { return escapedByEncoders }

func (l listRest) allowsAny(m *machine, first, last rune) bool {
	f, lowest, highest := l.fork, string(first), string(last)
	f.first = f.search(func(rest string) bool { return rest >= lowest })
	f.end = f.search(func(rest string) bool { return rest > highest && !strings.HasPrefix(rest, highest) })
	return !l.offered(m, f).isEmpty()
}

func (l listRest) take(m *machine, r rune, rest *stacks) { l.moveTo(m, l.afterCharacter(r), rest) }

// isLongList picks the ways that a mask follows in the list itself, since a state for each of its forks would be slow.
func isLongList(w way) bool {
	const fewTexts = 8
	l, isList := w.top.(listRest)
	return isList && l.menu == nil && l.end-l.first > fewTexts
}
