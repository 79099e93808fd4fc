package tokenize

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// decoding says how pieces become text.
type decoding struct {
	spell        func(piece string, isFirst bool) string
	byteFallback bool // whether a piece such as <0x0A> is that byte
	stripsSpace  bool // from the start of the text
	tidies       bool // spaces before punctuation, in the whole text
}

func joinWithSpaces(piece string, isFirst bool) string {
	if isFirst {
		return piece
	}
	return " " + piece
}

func replaceInTurn(text string, oldAndNew ...string) string {
	for pair := range slices.Chunk(oldAndNew, 2) {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

func tidy(text string) string {
	return replaceInTurn(text, " .", ".", " ?", "?", " !", "!", " ,", ",",
		" ' ", "'", " n't", "n't", " 'm", "'m", " 's", "'s", " 've", "'ve", " 're", "'re")
}

func spellWordPiece(continuation string, tidies bool) func(string, bool) string {
	return func(piece string, isFirst bool) string {
		rest, continues := strings.CutPrefix(piece, continuation)
		if continues && !isFirst {
			piece = rest
		} else {
			piece = joinWithSpaces(piece, isFirst)
		}
		if tidies {
			return tidy(strings.ReplaceAll(piece, " do not", " don't"))
		}
		return piece
	}
}

func spellMetaspace(dropsFirst bool) func(string, bool) string {
	return func(piece string, isFirst bool) string {
		if isFirst && dropsFirst {
			return strings.ReplaceAll(piece, spaceMark, "")
		}
		return strings.ReplaceAll(piece, spaceMark, " ")
	}
}

func spellBytes(piece string, _ bool) string { return byteLevelText(piece) }

// bytesOf returns what a token prints, which may be only part of a character.
func (t *Tokenizer) bytesOf(id int, isFirst bool) (text string, isFallback bool, err error) {
	if id < 0 || id >= len(t.pieces) {
		return "", false, fmt.Errorf("tokenizer: there is no token %d; the ids are from 0 to %d", id, len(t.pieces)-1)
	}
	if b, ok := fallbackByte(t.pieces[id]); ok && t.decoding.byteFallback {
		return string([]byte{b}), true, nil
	}
	return t.decoding.spell(t.pieces[id], isFirst), false, nil
}

// Decode is tokenizer.Tokenizer.Decode.
func (t *Tokenizer) Decode(ids []int) (string, error) {
	if !t.isMade() {
		return "", errNotMade
	}
	var all, run []byte // run is the bytes of the last few fallback tokens
	endRun := func() {
		if !utf8.Valid(run) {
			run = bytes.Repeat([]byte(string(utf8.RuneError)), len(run))
		}
		all, run = append(all, run...), run[:0]
	}
	for i, id := range ids {
		piece, isFallback, err := t.bytesOf(id, i == 0)
		if err != nil {
			return "", err
		}
		if isFallback {
			run = append(run, piece...)
			continue
		}
		endRun()
		all = append(all, piece...)
	}
	endRun()
	text := wellFormed(string(all))
	if t.decoding.stripsSpace {
		text = strings.TrimPrefix(text, " ")
	}
	if t.decoding.tidies {
		return tidy(text), nil
	}
	return text, nil
}

// wellFormed puts one U+FFFD in place of each character that is broken.
func wellFormed(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	mended, _ := unicode.UTF8.NewDecoder().String(text) // it replaces, and never fails
	return mended
}

// A Stream is a tokenizer.Stream.
type Stream struct {
	tokenizer         *Tokenizer
	hasToken, hasText bool
	unfinished        string
}

// NewStream returns a stream at the start of a text. To go on from a prompt, add the prompt's tokens first.
func (t *Tokenizer) NewStream() *Stream { return &Stream{tokenizer: t} }

// Add returns the text that a token completes, which may be none.
func (s *Stream) Add(id int) (string, error) {
	if s == nil || !s.tokenizer.isMade() {
		return "", errNotMade
	}
	piece, _, err := s.tokenizer.bytesOf(id, !s.hasToken)
	if err != nil {
		return "", err
	}
	text := s.unfinished + piece
	if !s.hasText && s.tokenizer.decoding.stripsSpace {
		text = strings.TrimPrefix(text, " ")
	}
	s.hasToken, s.hasText = true, s.hasText || piece != ""
	whole := len(text)
	for at := max(0, len(text)-utf8.UTFMax+1); at < len(text) && whole == len(text); at++ {
		if !utf8.FullRuneInString(text[at:]) {
			whole = at
		}
	}
	s.unfinished = text[whole:]
	return wellFormed(text[:whole]), nil
}

// Flush ends the text. It returns U+FFFD if that ends inside a character.
func (s *Stream) Flush() string {
	if s == nil || s.unfinished == "" {
		return ""
	}
	s.unfinished = ""
	return string(utf8.RuneError)
}

// Continue makes a new stream go on from a text that has begun, so that it gives each token's spelling.
func (s *Stream) Continue() { s.hasToken, s.hasText = true, true }

// SpecialMark comes before the spelling of a special token. No valid text has that byte.
const SpecialMark = "\xff"

// Spellings returns the bytes that each token adds to a text that has begun.
func (t *Tokenizer) Spellings() []string {
	spellings := make([]string, t.Size())
	for id := range spellings {
		if t.IsSpecial(id) {
			spellings[id] = SpecialMark + t.Token(id)
		} else if t.pieces[id] != "" {
			spellings[id], _, _ = t.bytesOf(id, false)
		}
	}
	return spellings
}

// Spelling returns the bytes that stand for a marker such as <think>, which may or may not be a special token.
func (t *Tokenizer) Spelling(marker string) string {
	for _, token := range t.added {
		if token.Special && token.Content == marker {
			return SpecialMark + marker
		}
	}
	return marker
}

// Bytes is tokenizer.Tokenizer.Bytes.
func (t *Tokenizer) Bytes(id int) []byte {
	if t.Token(id) == "" || t.IsSpecial(id) {
		return []byte(t.Token(id))
	}
	text, _, _ := t.bytesOf(id, false) // there is such a token
	return []byte(text)
}
