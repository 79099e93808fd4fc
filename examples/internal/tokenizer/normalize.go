package tokenizer

import (
	"errors"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

func always(change func(string) string) normalizer {
	return func(text string) (string, error) { return change(text), nil }
}

// inForm refuses the one kind of text that Go's normalizer treats in its own way.
func inForm(form norm.Form) normalizer {
	const joiner = "\u034f" // which it puts into long runs of combining marks
	return func(text string) (string, error) {
		normal := form.String(text)
		if strings.Count(normal, joiner) != strings.Count(text, joiner) {
			return "", errors.New("the text has more than 30 combining marks in a row, which cannot be normalized exactly")
		}
		return normal, nil
	}
}

// lower is Unicode's full lower-casing of each character on its own.
func lower(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) }

func without(drop func(rune) bool) func(string) string {
	return func(text string) string {
		return strings.Map(func(r rune) rune {
			if drop(r) {
				return -1
			}
			return r
		}, text)
	}
}

// cleanForBERT drops control characters, and makes every other space a plain one.
func cleanForBERT(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n' || r == '\r':
			return ' '
		case r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && isKnownToBERT(r):
			return -1
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

func stripAccentsForBERT(text string) string {
	return without(isAccentToBERT)(norm.NFD.String(text))
}

// isKnownToBERT reports whether the reference's tables of categories, which are Unicode 8's, have a character.
func isKnownToBERT(r rune) bool { return r < utf8.RuneSelf || unicode.Is(unicode8(), r) }

// isAccentToBERT and wasPunctuation allow for the few characters whose category has changed since then.
func isAccentToBERT(r rune) bool {
	if r == 0x1885 || r == 0x1886 || r == 0xa9bd || wasPunctuation(r) {
		return false
	}
	return r == 0x1734 || unicode.Is(unicode.Mn, r) && isKnownToBERT(r)
}

func wasPunctuation(r rune) bool { return r == 0x166d || r == 0x111c9 }

var unicode8 = sync.OnceValue(func() *unicode.RangeTable { return rangetable.Assigned("8.0.0") })

// ideographs are the blocks in which BERT takes each character as a word.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

func spaceIdeographs(text string) string {
	var spaced strings.Builder
	for _, r := range text {
		if unicode.Is(ideographs, r) {
			spaced.WriteString(" " + string(r) + " ")
		} else {
			spaced.WriteRune(r)
		}
	}
	return spaced.String()
}
