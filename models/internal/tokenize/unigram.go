package tokenize

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// unigram takes the pieces whose scores have the highest sum.
type unigram struct {
	*vocabulary
	scores       []float64
	texts        *trie
	unknown      int32
	unknownScore float64
	fallback     *byteTable // or nil
}

// A piece's length is kept in a byte, for each byte of a word.
const longestUnigram = math.MaxUint8

func newUnigram(v *vocabulary, scores []float64, unknown int) (*unigram, error) {
	const unknownPenalty = 10
	switch {
	case unknown < 0 || unknown >= len(scores):
		return nil, errors.New("its Unigram model has no unk_id in its vocabulary")
	case v.longest > longestUnigram:
		return nil, fmt.Errorf("its Unigram model has a piece that is past the limit of %d bytes", longestUnigram)
	}
	keys := make([]trieKey, len(scores))
	for id := range keys {
		keys[id] = trieKey{v.pieces[id], int32(id)}
	}
	return &unigram{
		vocabulary:   v,
		scores:       scores,
		texts:        newTrie(keys),
		unknown:      int32(unknown),
		unknownScore: slices.Min(scores) - unknownPenalty,
	}, nil
}

// The first piece of a run of one character depends on the run's length.
func (u *unigram) isLocal() bool { return false }

func (u *unigram) encode(e *encoding, word string) {
	lengths := u.bestPieces(e, word)
	// Turn the path round, so that each place has the length of the piece that starts there.
	for end, length := len(word), lengths[len(word)]; end > 0; {
		end -= int(length)
		length, lengths[end] = lengths[end], length
	}
	for at := 0; at < len(word) && !e.isFull(); {
		end := at + int(lengths[at])
		isUnknown := u.isUnknown(word[at:end])
		for isUnknown && end < len(word) && u.isUnknown(word[end:end+int(lengths[end])]) {
			end += int(lengths[end])
		}
		switch id := u.id(word[at:end]); {
		case id >= 0 && (!isUnknown || e.mayGive(id)):
			e.ids = append(e.ids, int(id))
		case u.fallback.spells(word[at:end]):
			for i := at; i < end && !e.isFull(); i++ {
				e.ids = append(e.ids, int(u.fallback[word[i]]))
			}
		default:
			e.ids = append(e.ids, int(u.unknown))
		}
		at = end
	}
}

func (u *unigram) isUnknown(piece string) bool {
	id := u.id(piece)
	return id < 0 || id == u.unknown
}

// A step is a piece that could start at some place.
type step struct {
	score  float64
	length uint8
}

// bestPieces returns, for each place in a word, the length of the last piece of the best way there.
func (u *unigram) bestPieces(e *encoding, word string) []uint8 {
	e.spelt = slices.Grow(e.spelt[:0], len(word)+1)[:len(word)+1]
	lengths := e.spelt
	clear(lengths)
	var sums [longestUnigram + 1]float64 // of the best ways to the next few places
	// In a repeated pattern, a place has the steps of the last that began with the same byte.
	var recent [8]struct {
		steps     []step
		decidedBy string
		size      int
	}
	var room [len(recent)][8]step
	for at := 0; at < len(word); {
		slot := int(word[at]) % len(recent)
		here := &recent[slot]
		if here.decidedBy == "" || !strings.HasPrefix(word[at:], here.decidedBy) {
			here.size = characterAt(word[at:])
			here.steps, here.decidedBy = u.appendSteps(e, room[slot][:0], word[at:], here.size)
		}
		before, ahead := sums[uint8(at)], lengths[at:]
		for _, s := range here.steps {
			sum, best := before+s.score, &sums[uint8(at)+s.length]
			if ahead[s.length] == 0 || sum > *best {
				*best, ahead[s.length] = sum, s.length
			}
		}
		at += here.size
	}
	return lengths
}

// appendSteps also returns the start of the text that decided the steps, or "" if its end did.
func (u *unigram) appendSteps(e *encoding, steps []step, text string, size int) ([]step, string) {
	var room [16]match
	matches, read := u.texts.prefixes(room[:0], text)
	if len(matches) == 0 || int(matches[0].length) != size {
		steps = append(steps, step{u.unknownScore, uint8(size)})
	}
	for _, m := range matches {
		if int(m.length) == size || e.mayGive(m.value) {
			steps = append(steps, step{u.scores[m.value], uint8(m.length)})
		}
	}
	read = max(read, utf8.UTFMax)
	if read > len(text) {
		return steps, ""
	}
	return steps, text[:read]
}
