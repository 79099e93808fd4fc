package tokenize

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// precompiled is SentencePiece's table of replacements: a double-array trie of texts, whose values point into a
// list of others.
type precompiled struct {
	units        []uint32
	replacements string // each ends with a zero byte
	keeps        [utf8.RuneSelf]bool
}

func newPrecompiled(table []byte) (*precompiled, error) {
	damaged := errors.New("its precompiled_charsmap is damaged")
	if len(table) < 8 {
		return nil, damaged
	}
	size, rest := uint64(binary.LittleEndian.Uint32(table)), table[4:]
	if size < 4 || size%4 != 0 || size > uint64(len(rest)) {
		return nil, damaged
	}
	p := &precompiled{replacements: string(rest[size:])}
	for unit := range slices.Chunk(rest[:size], 4) {
		p.units = append(p.units, binary.LittleEndian.Uint32(unit))
	}
	for c := range p.keeps {
		_, changes := p.replacement(string(rune(c)))
		p.keeps[c] = !changes && c != '\r'
	}
	return p, nil
}

// replacement returns that of the shortest start of a text that has one, as the reference does.
func (p *precompiled) replacement(text string) (string, bool) {
	const isValue, endsKey, farOffset = 1 << 31, 1 << 8, 1 << 9
	unitAt := func(place uint32) uint32 {
		if uint64(place) >= uint64(len(p.units)) {
			return isValue
		}
		return p.units[place]
	}
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & farOffset >> 6) }
	place := offset(p.units[0])
	for i := 0; i < len(text) && text[i] != 0; i++ {
		place ^= uint32(text[i])
		unit := unitAt(place)
		if unit&(isValue|0xff) != uint32(text[i]) {
			break
		}
		place ^= offset(unit)
		if unit&endsKey != 0 {
			replacement, _, _ := strings.Cut(p.replacements[min(int(unitAt(place)&^isValue), len(p.replacements)):],
				"\x00")
			return replacement, true
		}
	}
	return "", false
}

func (p *precompiled) normalize(text string) string {
	var normal strings.Builder
	copied := 0
	p.eachReplacement(text, func(first, end int, replacement string) {
		normal.Grow(max(len(text)-normal.Len(), first-copied+len(replacement)))
		normal.WriteString(text[copied:first])
		normal.WriteString(replacement)
		copied = end
	})
	if copied == 0 {
		return text
	}
	normal.WriteString(text[copied:])
	return normal.String()
}

// eachReplacement replaces a short grapheme whole, and a longer one character by character.
func (p *precompiled) eachReplacement(text string, visit func(first, end int, replacement string)) {
	const short = 5
	replace := func(first, end int) bool {
		replacement, ok := p.replacement(text[first:end])
		if ok {
			visit(first, end, replacement)
		}
		return ok
	}
	clusters := graphemes.FromString("")
	for at := 0; at < len(text); {
		end := at + 1
		isLoneASCII := text[at] < utf8.RuneSelf && (end == len(text) || text[end] < utf8.RuneSelf)
		isStray := text[at] >= utf8.RuneSelf && characterAt(text[at:]) == 1
		if isStray || isLoneASCII && p.keeps[text[at]] {
			at++
			continue
		}
		if !isLoneASCII || text[at] == '\r' {
			clusters.SetText(text[at:])
			clusters.Next()
			end = at + max(1, len(clusters.Value()))
		}
		if end-at <= short && replace(at, end) {
			at = end
		}
		for at < end {
			size := characterAt(text[at:])
			replace(at, at+size)
			at += size
		}
	}
}
