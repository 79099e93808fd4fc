// Package tokenizer turns text into tokens and back, by a tokenizer.json or a GGUF's
// vocabulary, in near-linear time. What it cannot do exactly, it refuses by name.
package tokenizer

import (
	"math"
	"slices"
	"strings"
)

// A Tokenizer cuts text into words, and words into tokens. It is safe for concurrent use.
type Tokenizer struct {
	// Added tokens are found before normalizing, or else after it.
	raw, normalized addedTokens
	normalizers     []normalizer
	splitters       []splitter
	encodeWord      func(ids []int, word string) []int
	prefix, suffix  []int // around every text

	texts      []string // what each token prints
	dropsSpace bool     // whether a text starts with a space that was never typed
}

// A normalizer changes a text.
type normalizer func(string) (string, error)

// A splitter appends the words of a text. isFirst is whether that starts the whole input.
type splitter func(words []string, text string, isFirst bool) []string

// spaceMark is how SentencePiece writes a space.
const spaceMark = "▁"

// Encode returns a text's tokens, with the model's special ones around them.
func (t *Tokenizer) Encode(text string) ([]int, error) { return t.EncodeUpTo(text, math.MaxInt) }

// EncodeUpTo is Encode, but drops tokens from the text's end to make at most limit in all.
func (t *Tokenizer) EncodeUpTo(text string, limit int) (ids []int, err error) {
	ids, room := slices.Clone(t.prefix), max(limit-len(t.suffix), len(t.prefix))
	isFirst := true
	plain := func(part string) {
		words := []string{part}
		for _, split := range t.splitters {
			var finer []string
			for i, word := range words {
				finer = split(finer, word, isFirst && i == 0)
			}
			words = finer
		}
		for i := 0; i < len(words) && len(ids) < room; i++ {
			ids = t.encodeWord(ids, words[i])
		}
		isFirst = false
	}
	added := func(id int) { ids, isFirst = append(ids, id), false }
	t.raw.split(text, added, func(part string) {
		if err == nil && len(ids) < room {
			part, err = t.normalize(part)
			t.normalized.split(part, added, plain)
		}
	})
	return append(ids[:min(len(ids), room)], t.suffix...), err
}

func (t *Tokenizer) normalize(text string) (normal string, err error) {
	for _, step := range t.normalizers {
		text, err = step(text)
		if err != nil {
			return "", err
		}
	}
	return text, nil
}

// Size returns a number that every token is below.
func (t *Tokenizer) Size() int { return len(t.texts) }

// Decode returns a token's bytes, which may be only part of a character. A special token has none.
// The first token of a text loses the space that Encode would add.
func (t *Tokenizer) Decode(id int, isFirst bool) string {
	switch {
	case id >= len(t.texts):
		return "" // a model may have spare rows
	case isFirst && t.dropsSpace:
		return strings.TrimPrefix(t.texts[id], " ")
	}
	return t.texts[id]
}
