package tokenize

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// bpe starts with a symbol for each character or byte, and merges neighbours: in the order of
// a list, or else by the score of their union, as llama.cpp does for a SentencePiece vocabulary.
type bpe struct {
	*vocabulary
	pairs map[uint64]rankedPair // by pairKey
	ranks []int32               // of each token, in place of pairs

	unknown                   int32      // or −1
	byteLevel, fallback       *byteTable // either may be nil
	fuseUnknown, ignoreMerges bool
	beforeMark                map[rune]bool // the characters that come before a space's mark inside some token
}

type rankedPair struct{ id, rank int32 }

// pairKey is one word, for which Go has its quickest map.
func pairKey(left, right int32) uint64 { return uint64(uint32(left))<<32 | uint64(uint32(right)) }

func newBPE(v *vocabulary, isByteLevel bool) *bpe {
	b := &bpe{vocabulary: v, unknown: -1}
	if isByteLevel {
		b.byteLevel = new(byteTable)
		for i, character := range byteCharacters {
			b.byteLevel[i] = v.id(string(character))
		}
		return b
	}
	b.beforeMark = map[rune]bool{}
	for _, piece := range v.pieces {
		for at := strings.LastIndex(piece, spaceMark); at > 0; at = strings.LastIndex(piece[:at], spaceMark) {
			before, _ := utf8.DecodeLastRuneInString(piece[:at])
			b.beforeMark[before] = true
		}
	}
	return b
}

func (b *bpe) setMerges(merges [][2]string) error {
	b.pairs = make(map[uint64]rankedPair, len(merges))
	var union []byte
	id, isToken := int32(0), false
	for rank, merge := range merges {
		union = append(append(union[:0], merge[0]...), merge[1]...)
		if !isToken || b.pieces[id] != string(union) { // the merges that make one token are often listed together
			id, isToken = b.ids[string(union)]
		}
		pair := [2]int32{b.id(merge[0]), b.id(merge[1])}
		if !isToken || min(pair[0], pair[1]) < 0 {
			return fmt.Errorf("its merge of %.40q and %.40q is not in its vocabulary", merge[0], merge[1])
		}
		b.pairs[pairKey(pair[0], pair[1])] = rankedPair{id, int32(rank)}
	}
	return nil
}

// setScores ranks the tokens from the highest score down. Equal scores share a rank.
func (b *bpe) setScores(scores []float64) {
	sorted := slices.Sorted(slices.Values(scores))
	for _, score := range scores {
		place, _ := slices.BinarySearch(sorted, score)
		b.ranks = append(b.ranks, int32(len(scores)-place))
	}
}

func (b *bpe) join(word string, left, right *symbol) (id, rank int32) {
	if b.ranks == nil {
		pair, ok := b.pairs[pairKey(left.id, right.id)]
		if !ok {
			return -1, 0
		}
		return pair.id, pair.rank
	}
	id = b.id(word[left.first:right.end])
	return id, b.ranks[max(id, 0)]
}

func (b *bpe) isLocal() bool { return true }

func (b *bpe) encode(e *encoding, word string) {
	if b.ignoreMerges && len(word) <= b.longest {
		if id := b.wholeWord(e, word); id >= 0 && e.mayGive(id) {
			e.ids = append(e.ids, int(id))
			return
		}
	}
	for word != "" && !e.isFull() {
		end := b.nextSeam(word)
		b.encodeOrRepeat(e, word[:end])
		word = word[end:]
	}
}

// encodeOrRepeat copies the tokens of a short run that a long text has had before.
func (b *bpe) encodeOrRepeat(e *encoding, run string) {
	const longText, shortRun, mostRuns = 64, 32, 1 << 14
	first := len(e.ids)
	if first < longText || len(run) > shortRun {
		b.encodeRun(e, run)
		return
	}
	ids, isKnown := e.runs[run]
	if isKnown {
		e.ids = append(e.ids, ids...)
		return
	}
	b.encodeRun(e, run)
	if e.runs == nil {
		e.runs = map[string][]int{}
	}
	if len(e.runs) < mostRuns {
		e.runs[run] = slices.Clone(e.ids[first:])
	}
}

func (b *bpe) wholeWord(e *encoding, word string) int32 {
	if b.byteLevel == nil {
		return b.id(word)
	}
	e.spelt = e.spelt[:0]
	for i := range len(word) {
		e.spelt = utf8.AppendRune(e.spelt, byteCharacters[word[i]])
	}
	id, ok := b.ids[string(e.spelt)]
	if !ok {
		return -1
	}
	return id
}

// nextSeam returns the first place that no token can span. SentencePiece takes a whole text as one word, which
// would merge slowly.
func (b *bpe) nextSeam(word string) int {
	if b.byteLevel != nil || b.id(spaceMark) < 0 {
		return len(word)
	}
	for at := 1; ; at += len(spaceMark) {
		next := strings.Index(word[at:], spaceMark)
		if next < 0 {
			return len(word)
		}
		at += next
		before, size := utf8.DecodeLastRuneInString(word[:at])
		if !b.beforeMark[before] && !b.mayJoinMark(word[at-size:at]) {
			return at
		}
	}
}

// mayJoinMark reports whether a character that is no token leaves something that may merge with a mark after it.
// It becomes tokens such as <0x0A> or <unk>, or it is dropped, and then its neighbours meet.
func (b *bpe) mayJoinMark(character string) bool {
	isDropped := b.unknown < 0 && !b.fallback.spells(character)
	return (isDropped || b.beforeMark['>']) && b.id(character) < 0
}

func (b *bpe) encodeRun(e *encoding, word string) {
	before := len(e.ids)
	if len(word) > windowSymbols && b.encodeInWindows(e, word) {
		return
	}
	e.ids = e.ids[:before]
	most := math.MaxInt32
	if wanted := e.room - len(e.ids) + settlingTokens; wanted < most/(b.longest+1) {
		most = wanted * (b.longest + 1)
	}
	b.appendMerged(e, word, len(b.merge(e, word, most).symbols))
}

// windowSymbols bounds the memory that a very long word takes.
const windowSymbols = 1 << 16

// encodeInWindows starts each window well before the end of the last. If it gives the same token there, each two
// neighbours have come out of one merging, and so all are the whole word's tokens. Otherwise it reports false.
func (b *bpe) encodeInWindows(e *encoding, word string) bool {
	for expected := int32(-1); !e.isFull(); {
		m := b.merge(e, word, windowSymbols)
		if expected >= 0 && m.symbols[0].id != expected {
			return false
		}
		if len(m.symbols) < windowSymbols {
			b.appendMerged(e, word, len(m.symbols))
			break
		}
		seam := m.seamBefore(settlingTokens)
		if seam == 0 {
			return false
		}
		b.appendMerged(e, word, seam)
		word, expected = word[m.symbols[seam].first:], m.symbols[seam].id
	}
	return true
}

// merge takes up to so many of a word's symbols.
func (b *bpe) merge(e *encoding, word string, most int) *merger {
	e.merger.symbols = b.appendSymbols(e.merger.symbols[:0], word, most)
	e.mergeAll(word, b)
	return &e.merger
}

// appendMerged adds the tokens that begin before a symbol.
func (b *bpe) appendMerged(e *encoding, word string, end int) {
	for at := 0; at < end; at = int(e.merger.symbols[at].next) {
		s := e.merger.symbols[at]
		switch {
		case s.id >= 0:
			e.ids = append(e.ids, int(s.id))
		case b.fallback.spells(word[s.first:s.end]):
			for _, unit := range []byte(word[s.first:s.end]) {
				e.ids = append(e.ids, int(b.fallback[unit]))
			}
		default:
			e.ids = append(e.ids, int(b.unknown))
		}
	}
}

// appendSymbols stops once there are the most that could be needed.
func (b *bpe) appendSymbols(symbols []symbol, word string, most int) []symbol {
	wasUnknown := false
	var end int
	for first := 0; first < len(word) && len(symbols) < most; first = end {
		var id int32
		if b.byteLevel != nil {
			id, end = b.byteLevel[word[first]], first+1
		} else {
			end = first + characterAt(word[first:])
			id = b.id(word[first:end])
		}
		isUnknown := false
		switch {
		case id >= 0 || b.ranks != nil: // by scores, a character that is no token may still be part of one
			symbols = append(symbols, symbol{id: id, first: int32(first), end: int32(end)})
		case b.fallback.spells(word[first:end]):
			for i := first; i < end; i++ {
				symbols = append(symbols, symbol{id: b.fallback[word[i]]})
			}
			symbols[len(symbols)-(end-first)].first = int32(first)
		default:
			isUnknown = true
			if b.unknown >= 0 && (!wasUnknown || !b.fuseUnknown) {
				symbols = append(symbols, symbol{id: b.unknown})
			}
		}
		wasUnknown = isUnknown
	}
	return symbols
}
