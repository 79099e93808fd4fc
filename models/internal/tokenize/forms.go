package tokenize

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

var forms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func combiningClass(r rune) uint8 {
	const firstMark = 0x300
	if r < firstMark {
		return 0
	}
	var room [utf8.UTFMax]byte
	return norm.NFD.Properties(utf8.AppendRune(room[:0], r)).CCC()
}

// inForm is Unicode's normalization. Go's package breaks up a run of over 30 marks, which the reference does not.
func inForm(form norm.Form) normalizer {
	return func(text string) string {
		var normal strings.Builder
		for {
			first, end := longRunIn(form, text)
			if first == len(text) && normal.Len() == 0 {
				return usualForm(form, text)
			}
			normal.WriteString(usualForm(form, text[:first]))
			if first == len(text) {
				return normal.String()
			}
			writeRun(&normal, form, text[first:end])
			text = text[end:]
		}
	}
}

// usualForm is for a text with no long run of marks. Go's package still breaks up runs of what only decomposes into
// marks, such as U+FF9E.
func usualForm(form norm.Form, text string) string {
	normal := form.String(text)
	if normal == text || strings.Count(normal, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return normal
	}
	var whole strings.Builder
	writeRun(&whole, form, text)
	return whole.String()
}

// longRunIn returns the first character that has many marks, and where they end. Both are the text's length if
// there is none.
func longRunIn(form norm.Form, text string) (first, end int) {
	const long = 8 // a character may stand for three marks
	marks := 0
	for at := 0; at < len(text); {
		startsRun, size := true, 1
		if text[at] >= utf8.RuneSelf {
			properties := form.PropertiesString(text[at:])
			startsRun, size = properties.BoundaryBefore(), max(properties.Size(), 1)
		}
		switch {
		case startsRun && marks >= long:
			return first, at
		case startsRun:
			first, marks = at, 0
		default:
			marks++
		}
		at += size
	}
	if marks < long {
		first = len(text)
	}
	return first, len(text)
}

// A mark is a character below its combining class.
type mark uint32

func (m mark) rune() rune   { return rune(m & 0xffffff) }
func (m mark) class() uint8 { return uint8(m >> 24) }

// writeRun decomposes, orders and composes, as the standard defines them.
func writeRun(to *strings.Builder, form norm.Form, text string) {
	apart := map[norm.Form]norm.Form{
		norm.NFC: norm.NFD, norm.NFD: norm.NFD, norm.NFKC: norm.NFKD, norm.NFKD: norm.NFKD,
	}[form]
	run, parts := make([]mark, 0, utf8.RuneCountInString(text)), map[rune][]mark{}
	for _, r := range text {
		if parts[r] == nil {
			for _, part := range apart.String(string(r)) {
				parts[r] = append(parts[r], mark(combiningClass(part))<<24|mark(part))
			}
		}
		run = append(run, parts[r]...)
	}
	for first := 0; first < len(run); {
		end := first
		for end < len(run) && run[end].class() != 0 {
			end++
		}
		sortByClass(run[first:end])
		first = end + 1
	}
	if form != apart {
		run = compose(run)
	}
	to.Grow(len(text))
	for _, m := range run {
		to.WriteRune(m.rune())
	}
}

// sortByClass is stable, and linear in time.
func sortByClass(marks []mark) {
	if slices.IsSortedFunc(marks, func(a, b mark) int { return cmp.Compare(a.class(), b.class()) }) {
		return
	}
	var starts [257]int
	for _, m := range marks {
		starts[int(m.class())+1]++
	}
	for class := range 256 {
		starts[class+1] += starts[class]
	}
	for _, m := range slices.Clone(marks) {
		marks[starts[m.class()]] = m
		starts[m.class()]++
	}
}

func compose(run []mark) []mark {
	kept, starter, unions := run[:0], -1, map[[2]mark][]rune{}
	for _, m := range run {
		last := len(kept) - 1
		if starter >= 0 && (starter == last || kept[last].class() < m.class()) {
			pair := [2]mark{kept[starter], m}
			if unions[pair] == nil {
				unions[pair] = []rune(norm.NFC.String(string([]rune{pair[0].rune(), m.rune()})))
			}
			if union := unions[pair]; len(union) == 1 {
				kept[starter] = mark(union[0])
				continue
			}
		}
		if m.class() == 0 {
			starter = len(kept)
		}
		kept = append(kept, m)
	}
	return kept
}
