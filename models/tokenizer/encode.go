package tokenizer

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A model cuts a word into tokens.
type model interface {
	// encode appends to e.ids. It may stop anywhere once they are full.
	encode(e *encoding, word string)
	// isLocal reports whether the start of a long word has the same tokens whatever comes far behind it.
	isLocal() bool
}

// An encoding is one text on its way to tokens.
type encoding struct {
	*Tokenizer
	skipsSpecial bool
	lowers       bool
	escape       string
	room         int // the tokens that are wanted
	ids          []int
	err          error

	steps     []func(word string, isFirst bool) bool // each splitter, and then the model
	lastStart int                                    // of the last word's tokens
	merger    merger
	runs      map[string][]int // that have been merged
	spelt     []byte
}

// Encode returns a text's tokens, with the model's own around them. opts may be nil.
// With a limit it reads little more of the text than it needs.
func (t *Tokenizer) Encode(text string, opts *Options) ([]int, error) {
	if !t.isMade() {
		return nil, errNotMade
	}
	opts = cmp.Or(opts, &Options{})
	room, err := t.single.room(opts)
	if err != nil {
		return nil, err
	}
	ids, err := t.tokens(text, opts, room)
	if err != nil {
		return nil, err
	}
	ids, _ = t.single.fill(opts, false, t.keep(ids, room), nil)
	return ids, nil
}

// EncodePair returns the tokens of two texts that the model reads together, such as a query and a
// passage, and the type id of each token. With a limit, the longer text is cut first.
func (t *Tokenizer) EncodePair(first, second string, opts *Options) (ids, typeIDs []int, err error) {
	if !t.isMade() {
		return nil, nil, errNotMade
	}
	opts = cmp.Or(opts, &Options{})
	room, err := t.pair.room(opts)
	if err != nil {
		return nil, nil, err
	}
	var a, b []int
	for wanted := room; ; wanted *= 4 {
		a, err = t.tokens(first, opts, wanted)
		if err != nil {
			return nil, nil, err
		}
		b, err = t.tokens(second, opts, wanted)
		if err != nil {
			return nil, nil, err
		}
		// An odd token goes to the longer text, so one of them must be read to its end.
		if min(len(a), len(b)) < wanted || room%2 == 0 || first == second {
			break
		}
	}
	aRoom, bRoom := shareRoom(len(a), len(b), room)
	ids, typeIDs = t.pair.fill(opts, true, t.keep(a, aRoom), t.keep(b, bRoom))
	return ids, typeIDs, nil
}

// shareRoom gives the shorter text all that it needs, up to half. Between equals, an odd token goes to the second.
func shareRoom(first, second, room int) (int, int) {
	if first > second {
		second = min(second, room/2)
		return room - second, second
	}
	first = min(first, room/2)
	return first, room - first
}

// keep cuts a text's tokens to so many.
func (t *Tokenizer) keep(ids []int, room int) []int {
	if t.keepsEnd {
		return ids[max(0, len(ids)-room):]
	}
	return ids[:min(len(ids), room)]
}

// tokens returns all of a text's tokens, or at least the first so many.
func (t *Tokenizer) tokens(text string, opts *Options, room int) ([]int, error) {
	e := &encoding{Tokenizer: t, skipsSpecial: opts.SpecialAsText || t.specialAsText, lowers: opts.Lowercase, room: room}
	if opts.Escape != 0 {
		e.escape = string(opts.Escape)
	}
	if t.keepsEnd {
		e.room = noLimit
	}
	e.chainSteps()
	for isFirst := true; text != "" && !e.isFull(); isFirst = false {
		before, token, after := t.raw.cut(text, e.skipsSpecial)
		e.addStart(before, isFirst)
		if token != nil && !e.isFull() {
			e.ids = append(e.ids, token.ID)
		}
		text = after
	}
	return e.ids, e.err
}

func (e *encoding) isFull() bool { return len(e.ids) >= e.room || e.err != nil }

func (e *encoding) chainSteps() {
	e.steps = make([]func(string, bool) bool, len(e.splitters)+1)
	e.steps[len(e.splitters)] = func(word string, _ bool) bool {
		e.lastStart = len(e.ids)
		e.model.encode(e, word)
		return !e.isFull()
	}
	for i, split := range e.splitters {
		e.steps[i] = func(text string, isFirst bool) bool {
			err := split(text, isFirst, e.steps[i+1])
			e.err = cmp.Or(e.err, err)
			return !e.isFull()
		}
	}
}

// settlingTokens is how far back from where a text is cut its tokens might feel the cut. In published vocabularies, a few do.
const settlingTokens = 256

// addStart encodes a text that has no raw added token. Where only its start is wanted, it tries ever longer starts.
func (e *encoding) addStart(text string, isFirst bool) {
	const usualTokenBytes, growth = 8, 16
	before, room := len(e.ids), e.room
	for length := usualTokenBytes * (min(room-before, len(text)) + settlingTokens); length < len(text)/2; length *= growth {
		length = e.cutAfter(text, length)
		if length == len(text) {
			break
		}
		e.room = room + settlingTokens
		e.addWhole(text[:length], isFirst)
		isSettled := e.isFull() && (e.model.isLocal() || e.lastStart >= room)
		e.room = room
		if isSettled {
			return
		}
		e.ids = e.ids[:before]
	}
	e.addWhole(text, isFirst)
}

// cutAfter returns the first place from a length on where what follows cannot reorder or swallow what comes before.
func (e *encoding) cutAfter(text string, length int) int {
	for length < len(text) && !utf8.RuneStart(text[length]) {
		length++
	}
	end := strings.IndexFunc(text[length:], func(r rune) bool {
		mayBeStripped, mayMove := e.normalized.stripsLeft && unicode.IsSpace(r), len(e.normalizers) > 0 && combiningClass(r) != 0
		return !mayBeStripped && !mayMove
	})
	if end < 0 {
		return len(text)
	}
	return length + end
}

func (e *encoding) addWhole(text string, isFirst bool) {
	if e.lowers {
		text = lower(text)
	}
	for text = e.normalize(text); text != "" && !e.isFull(); isFirst = false {
		before, token, after := e.normalized.cut(text, e.skipsSpecial)
		if e.escape != "" {
			before = strings.ReplaceAll(before, e.escape, "")
		}
		if before != "" {
			e.steps[0](before, isFirst)
		}
		if token != nil && !e.isFull() {
			e.lastStart, e.ids = len(e.ids), append(e.ids, token.ID)
		}
		text = after
	}
}

// mayGive reports whether the model may make a token out of text.
func (e *encoding) mayGive(id int32) bool {
	return !e.skipsSpecial && e.escape == "" || !e.added[int(id)].Special
}
