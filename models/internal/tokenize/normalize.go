package tokenize

import (
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// A normalizer changes a text.
type normalizer func(string) string

func (t *Tokenizer) normalize(text string) string {
	for _, step := range t.normalizers {
		text = step(text)
	}
	return text
}

func replacing(p pattern, replacement string) normalizer {
	return func(text string) string {
		var changed strings.Builder
		for s, from := p.in(text), 0; from < len(text); {
			s.budget = math.MaxInt // each alternative is one term, which cannot backtrack
			first, end, _ := s.next(from)
			if from == 0 && first == len(text) {
				return text
			}
			changed.WriteString(text[from:first])
			if end > first {
				changed.WriteString(replacement)
			}
			from = end
		}
		return changed.String()
	}
}

// lower is Unicode's full lower-casing of each character on its own.
func lower(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) }

func stripMarks(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsMark(r) {
			return -1
		}
		return r
	}, text)
}

// bertNormalizer cleans a text, spaces its ideographs, strips its accents and lowers its case, in one pass.
type bertNormalizer struct{ cleans, spacesIdeographs, stripsAccents, lowers bool }

func (b bertNormalizer) normalize(text string) string {
	var normal strings.Builder
	normal.Grow(len(text))
	// Recent characters are remembered, since looking one up in the tables takes long.
	var recent [64]struct {
		r      rune
		normal string
	}
	hasMarks := false
	for _, r := range text {
		if r < utf8.RuneSelf {
			b.writeASCII(&normal, byte(r))
			continue
		}
		known := &recent[r%rune(len(recent))]
		if known.r != r {
			known.r, known.normal = r, b.normalizeOne(r)
			hasMarks = hasMarks || strings.ContainsFunc(known.normal, func(r rune) bool {
				return combiningClass(r) != 0
			})
		}
		normal.Grow(len(known.normal)) // which doubles, where writing would grow by less
		normal.WriteString(known.normal)
	}
	if hasMarks && b.stripsAccents { // the few marks that are not accents go in their order
		return inForm(norm.NFD)(normal.String())
	}
	return normal.String()
}

func (b bertNormalizer) writeASCII(to *strings.Builder, c byte) {
	switch {
	case b.cleans && (c == '\t' || c == '\n' || c == '\r'):
		to.WriteByte(' ')
	case b.cleans && unicode.IsControl(rune(c)):
	case b.lowers && 'A' <= c && c <= 'Z':
		to.WriteByte(c - 'A' + 'a')
	default:
		to.WriteByte(c)
	}
}

func (b bertNormalizer) normalizeOne(r rune) string {
	text := string(r)
	switch {
	case b.cleans && (r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && isKnownToBERT(r)):
		return ""
	case b.cleans && unicode.IsSpace(r):
		return " "
	case b.spacesIdeographs && unicode.Is(ideographs, r):
		text = " " + text + " "
	}
	if b.stripsAccents {
		text = string(slices.DeleteFunc([]rune(norm.NFD.String(text)), isAccentToBERT))
	}
	if b.lowers {
		return lower(text)
	}
	return text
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
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}
