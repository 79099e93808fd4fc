package grammar

import "strings"

// An Exit ends free text at a marker.
type Exit struct {
	Marker string
	Then   Rule
	// AtStart lets only white space come before the marker.
	AtStart bool
	// IsTentative lets the text also go on past the marker.
	IsTentative bool
}

type freeText struct {
	exits  []Exit
	mayEnd bool
}

// FreeText is any bytes up to the first of some exits. mayEnd lets it end with none.
func FreeText(mayEnd bool, exits ...Exit) Rule { return textRest{freeText: &freeText{exits, mayEnd}} }

type textRest struct {
	*freeText
	// seen is the longest end of the text that begins a marker. Unless hasBegun, only white space came before it.
	seen     string
	hasBegun bool
}

func (t textRest) step(m *machine, b byte, rest *stacks) {
	text := t.seen + string([]byte{b})
	for _, exit := range t.exits {
		if text == exit.Marker && !t.hasBegun || !exit.AtStart && strings.HasSuffix(text, exit.Marker) {
			m.keep(rest, exit.Then)
			if !exit.IsTentative {
				return
			}
		}
	}
	for text != "" && !t.beginsMarker(text) {
		t.hasBegun = t.hasBegun || !isSpace(text[0])
		text = text[1:]
	}
	t.seen = text
	m.keep(rest, t)
}

func (t textRest) mayTake(exit Exit) bool { return !exit.AtStart || !t.hasBegun }

func (t textRest) beginsMarker(text string) bool {
	for _, exit := range t.exits {
		if t.mayTake(exit) && len(text) < len(exit.Marker) && strings.HasPrefix(exit.Marker, text) {
			return true
		}
	}
	return false
}

func (t textRest) mayBeEmpty() bool { return t.mayEnd }

func (t textRest) plainRoom() int {
	for _, exit := range t.exits {
		if t.mayTake(exit) && mayEndInPlainToken(exit.Marker, t.seen) {
			return 0
		}
	}
	return never
}

// mayEndInPlainToken reports whether a plain token might complete a marker, after a text that ends with some of one.
func mayEndInPlainToken(marker, seen string) bool {
	if seen == "" {
		return isPlain(marker)
	}
	return isPlain(marker[len(marker)-1:])
}

func isFreeText(w way) bool {
	_, isFree := w.top.(textRest)
	return isFree
}
