package tokenizer

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A vocabulary maps pieces of words to tokens.
type vocabulary struct {
	ids     map[string]int
	unknown int // −1 if there is none
}

func (v *vocabulary) id(piece string) int {
	if id, ok := v.ids[piece]; ok {
		return id
	}
	return -1
}

// byteTokens returns a token such as <0x0A> for each byte of a character, or nil if one is missing.
func (v *vocabulary) byteTokens(character string) (ids []int) {
	for _, b := range []byte(character) {
		ids = append(ids, v.id(fmt.Sprintf("<0x%02X>", b)))
	}
	if slices.Contains(ids, -1) {
		return nil
	}
	return ids
}

// sentencePieceText undoes SentencePiece's spelling.
func sentencePieceText(piece string) string {
	if len(piece) == len("<0x00>") && strings.HasPrefix(piece, "<0x") && piece[5] == '>' {
		if b, err := hex.DecodeString(piece[3:5]); err == nil {
			return string(b)
		}
	}
	return strings.ReplaceAll(piece, spaceMark, " ")
}

// rankedBPE merges pairs in the order of a list.
type rankedBPE struct {
	vocabulary
	pairs                                   map[[2]int]rankedPair
	byteFallback, fuseUnknown, ignoreMerges bool
	listed                                  int // merges, counting any that repeat a pair
}

type rankedPair struct{ rank, id int }

func (b *rankedBPE) addMerge(left, right string) error {
	pair, id := [2]int{b.id(left), b.id(right)}, b.id(left+right)
	if min(pair[0], pair[1], id) < 0 {
		return fmt.Errorf("its merge of %.40q and %.40q is not in its vocabulary", left, right)
	}
	b.pairs[pair] = rankedPair{b.listed, id}
	b.listed++
	return nil
}

func (b *rankedBPE) encode(ids []int, word string) []int {
	if b.ignoreMerges && b.id(word) >= 0 {
		return append(ids, b.id(word))
	}
	symbols, wasUnknown := make([]symbol, 0, len(word)), false
	for first, end := range characters(word) {
		parts := []int{b.id(word[first:end])}
		if parts[0] < 0 {
			parts = nil
			if b.byteFallback {
				parts = b.byteTokens(word[first:end])
			}
		}
		isUnknown := parts == nil
		if isUnknown && b.unknown >= 0 && (!wasUnknown || !b.fuseUnknown) {
			parts = []int{b.unknown}
		}
		for _, id := range parts {
			symbols = append(symbols, symbol{id: id})
		}
		wasUnknown = isUnknown
	}
	for _, s := range mergeAll(symbols, b.join) {
		ids = append(ids, s.id)
	}
	return ids
}

func (b *rankedBPE) join(left, right *symbol) (id int, rank float64, ok bool) {
	pair, ok := b.pairs[[2]int{left.id, right.id}]
	return pair.id, float64(pair.rank), ok
}

// scoredBPE merges the neighbours whose union scores highest, as SentencePiece does.
type scoredBPE struct {
	vocabulary
	scores []float64
}

func (b *scoredBPE) encode(ids []int, word string) []int {
	symbols := make([]symbol, 0, len(word))
	for first, end := range characters(word) {
		symbols = append(symbols, symbol{id: b.id(word[first:end]), first: first, end: end})
	}
	join := func(left, right *symbol) (id int, rank float64, ok bool) {
		id, ok = b.ids[word[left.first:right.end]]
		if ok {
			rank = -b.scores[id]
		}
		return id, rank, ok
	}
	for _, s := range mergeAll(symbols, join) {
		if s.id >= 0 {
			ids = append(ids, s.id)
		} else if parts := b.byteTokens(word[s.first:s.end]); parts != nil {
			ids = append(ids, parts...)
		} else {
			ids = append(ids, b.unknown)
		}
	}
	return ids
}

// wordPiece takes the longest piece that fits, again and again.
type wordPiece struct {
	vocabulary
	continuation string
	longestWord  int // in characters
}

func (p *wordPiece) encode(ids []int, word string) []int {
	if utf8.RuneCountInString(word) > p.longestWord {
		return append(ids, p.unknown)
	}
	before := len(ids)
	for mark := ""; word != ""; mark = p.continuation {
		marked, end := mark+word, len(word)
		for end > 0 && p.id(marked[:len(mark)+end]) < 0 {
			end--
		}
		if end == 0 {
			return append(ids[:before], p.unknown)
		}
		ids, word = append(ids, p.id(marked[:len(mark)+end])), word[end:]
	}
	return ids
}
