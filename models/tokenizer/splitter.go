package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// A Splitter cuts documents into pieces that fit a model. It is a langchaingo TextSplitter.
//
// A piece ends at a paragraph if one ends in its second half, or else at a sentence, or else at a word.
type Splitter struct {
	Tokenizer *Tokenizer
	MaxTokens int    // of a piece, with the prompt and the model's own tokens
	Overlap   int    // the most tokens that a piece repeats from the one before it
	Prompt    string // that will come before each piece
	Lowercase bool   // as in Options
}

// A Piece is a part of a document, with no white space at its ends.
type Piece struct {
	Span
	Text string
}

// SplitText returns the texts of Split's pieces.
func (s Splitter) SplitText(text string) ([]string, error) {
	pieces, err := s.Split(text)
	var texts []string
	for _, piece := range pieces {
		texts = append(texts, piece.Text)
	}
	return texts, err
}

// Split returns pieces that together hold all of a text but its white space.
func (s Splitter) Split(text string) ([]Piece, error) {
	overhead, err := s.count("")
	room := s.MaxTokens - overhead
	switch {
	case err != nil:
		return nil, err
	case s.Overlap < 0 || s.Overlap >= room:
		return nil, fmt.Errorf("tokenizer: a piece has room for %d tokens of text, and Overlap must be from 0 to less "+
			"than that", room)
	}
	tokens, err := s.Tokenizer.inner().Locate(context.Background(), text, &tokenize.Options{Lowercase: s.Lowercase})
	d := document{text, tokens.Spans}
	var pieces []Piece
	for first, done := 0, 0; done < len(d.spans) && err == nil; {
		var end int
		end, err = s.endOf(d, first, done, room)
		piece := d.piece(first, end)
		if piece.Text != "" && (len(pieces) == 0 || piece.End > pieces[len(pieces)-1].End) {
			pieces = append(pieces, piece)
		}
		first, done = d.bestCut(end, max(end-s.Overlap, first+1), true), end
	}
	if err != nil {
		return nil, err
	}
	return pieces, nil
}

func (s Splitter) count(text string) (int, error) {
	ids, err := s.Tokenizer.Encode(s.Prompt+text, &Options{Lowercase: s.Lowercase})
	return len(ids), err
}

// endOf returns where the piece from a token on ends, which is past those that are done.
// A piece may have more tokens on its own than it has in its document, so each is counted again.
func (s Splitter) endOf(d document, first, done, room int) (int, error) {
	for most := min(first+room, len(d.spans)); most > first; {
		end := most
		if most < len(d.spans) {
			end = d.bestCut(min(max(first+room/2, done+1), most), most, false)
		}
		count, err := s.count(d.piece(first, end).Text)
		if err != nil || count <= s.MaxTokens {
			return end, err
		}
		most = end - 1
	}
	return first, errors.New("tokenizer: MaxTokens is too small for a piece to hold one of the text's characters")
}

type document struct {
	text  string
	spans []tokenize.Span
}

// place returns the byte at which the text is cut before a token.
func (d document) place(token int) int {
	switch token {
	case 0:
		return 0
	case len(d.spans):
		return len(d.text)
	}
	return d.spans[token].Start
}

func (d document) piece(first, end int) Piece {
	start := d.place(first)
	text := strings.TrimRightFunc(d.text[start:max(start, d.place(end))], unicode.IsSpace)
	trimmed := strings.TrimLeftFunc(text, unicode.IsSpace)
	return Piece{Span{start + len(text) - len(trimmed), start + len(text)}, trimmed}
}

// bestCut returns the best place from one token to another, in either direction. Of equals it takes the last.
// For an overlap, the first place is only a last resort, since it would leave none.
func (d document) bestCut(from, to int, isOverlap bool) int {
	step := 1
	if isOverlap {
		step = -1
	}
	best, bestKind := from, withinCharacter
	if !isOverlap {
		bestKind = d.kindOfCut(from)
	}
	for token := from + step; (to-token)*step >= 0; token += step {
		if kind := d.kindOfCut(token); kind >= bestKind && kind > withinCharacter {
			best, bestKind = token, kind
		}
	}
	return best
}

// The kinds of cut, from the worst.
const (
	withinCharacter = iota
	withinWord
	betweenWords
	betweenLines
	betweenSentences
	betweenParagraphs
)

func (d document) kindOfCut(token int) int {
	const reach = 64 // bytes, so that a long run of spaces is not read again for each token
	at := d.place(token)
	if token > 0 && at < d.spans[token-1].End {
		return withinCharacter
	}
	before, after := d.text[max(0, at-reach):at], d.text[at:min(at+reach, len(d.text))]
	words := strings.TrimRightFunc(before, unicode.IsSpace)
	gap := before[len(words):] + after[:len(after)-len(strings.TrimLeftFunc(after, unicode.IsSpace))]
	lines := max(strings.Count(gap, "\n"), strings.Count(gap, "\r"))
	last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(words, `"')]”’»`))
	switch {
	case lines > 1:
		return betweenParagraphs
	case unicode.Is(unicode.Sentence_Terminal, last) && (gap != "" || last >= utf8.RuneSelf):
		return betweenSentences
	case lines == 1:
		return betweenLines
	case gap != "":
		return betweenWords
	}
	return withinWord
}
