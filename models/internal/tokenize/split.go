package tokenize

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A splitter passes on the words of a text, none of them empty, until next returns false. isFirst is whether one
// starts the whole input.
type splitter func(text string, isFirst bool, next wordSink) error

type wordSink = func(word string, isFirst bool) bool

// A kind is what a character does to a word.
type kind uint8

const (
	inWord     kind = iota
	inOtherRun      // it joins only its like
	alone
	dropped
)

// splitByKind makes a word of each run of one kind.
func splitByKind(kindOf func(rune) kind) splitter {
	var ascii [utf8.RuneSelf]kind
	for r := range ascii {
		ascii[r] = kindOf(rune(r))
	}
	return func(text string, isFirst bool, next wordSink) error {
		first, last := 0, dropped
		for at, r := range text {
			own := ascii[r%utf8.RuneSelf]
			if r >= utf8.RuneSelf {
				own = kindOf(r)
			}
			if own == last && own != alone {
				continue
			}
			if last != dropped && !next(text[first:at], isFirst && first == 0) {
				return nil
			}
			first, last = at, own
		}
		if last != dropped {
			next(text[first:], isFirst && first == 0)
		}
		return nil
	}
}

func kindToWhitespaceSplit(r rune) kind {
	if unicode.IsSpace(r) {
		return dropped
	}
	return inWord
}

func kindToBERT(r rune) kind {
	if unicode.IsPunct(r) && isKnownToBERT(r) || wasPunctuation(r) || r < utf8.RuneSelf && unicode.IsSymbol(r) {
		return alone
	}
	return kindToWhitespaceSplit(r)
}

func splitDigits(each bool) splitter {
	return splitByKind(func(r rune) kind {
		switch {
		case !unicode.IsNumber(r):
			return inWord
		case each:
			return alone
		}
		return inOtherRun
	})
}

// A rewriter is what a splitter first does to its text. Doing it twice changes nothing more.
type rewriter func(text string, isFirst bool) string

// markSpaces writes spaces as a mark, which also starts a text where the scheme says.
func markSpaces(scheme string) rewriter {
	return func(text string, isFirst bool) string {
		text = strings.ReplaceAll(text, " ", spaceMark)
		if (scheme == "always" || scheme == "first" && isFirst) && !strings.HasPrefix(text, spaceMark) {
			return spaceMark + text
		}
		return text
	}
}

// metaspace marks spaces, and with cuts starts a word at each mark.
func metaspace(mark rewriter, cuts bool) splitter {
	return func(text string, isFirst bool, next wordSink) error {
		text = mark(text, isFirst)
		for ; text != ""; isFirst = false {
			end := strings.Index(text[1:], spaceMark) + 1
			if end == 0 || !cuts {
				end = len(text)
			}
			if !next(text[:end], isFirst) {
				break
			}
			text = text[end:]
		}
		return nil
	}
}

func withSpace(text string, _ bool) string {
	if text[0] != ' ' {
		return " " + text
	}
	return text
}

func addSpace(text string, isFirst bool, next wordSink) error {
	next(withSpace(text, isFirst), isFirst)
	return nil
}

// A behavior is what becomes of a pattern's matches.
type behavior string

const (
	isolated           behavior = "Isolated"
	removed            behavior = "Removed"
	mergedWithPrevious behavior = "MergedWithPrevious"
	mergedWithNext     behavior = "MergedWithNext"
	keptAlone          behavior = "Removed, inverted"
)

func splitByPattern(p pattern, how behavior) splitter {
	return func(text string, isFirst bool, next wordSink) error {
		s, pending := p.in(text), 0 // the text before pending has been passed on
		pass := func(end int) bool {
			first := pending
			pending = end
			return first == end || next(text[first:end], isFirst && first == 0)
		}
		for from, goesOn := 0, true; from < len(text) && goesOn; {
			first, end, err := s.next(from)
			if err != nil {
				return err
			}
			switch how {
			case isolated:
				goesOn = pass(first) && pass(end)
			case removed:
				goesOn = pass(first)
				pending = end
			case keptAlone:
				pending = first
				goesOn = pass(end)
			case mergedWithPrevious:
				goesOn = pass(end)
			case mergedWithNext:
				goesOn = pass(first) && (end < len(text) || pass(end))
			}
			from = end
		}
		return nil
	}
}
