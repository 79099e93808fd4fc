// Package tokenizer turns text into a model's tokens and back.
//
// For a Hugging Face folder it gives the ids of transformers' AutoTokenizer, and for a GGUF
// file llama.cpp's. What it cannot do exactly, it refuses by name. See docs/tokenizer.md.
package tokenizer

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// A Tokenizer cuts text into words, and words into tokens. It is safe for concurrent use.
type Tokenizer tokenize.Tokenizer

// Options changes one call. A nil *Options is the zero value.
type Options struct {
	// Bare leaves out the tokens that the model puts around every text, such as its begin token.
	Bare bool
	// SpecialAsText keeps the text of a special token, such as "<|eot_id|>", as plain text. Set it for what users type.
	SpecialAsText bool
	// MaxTokens cuts the text so that there are at most so many tokens in all. 0 is no limit.
	MaxTokens int
	// Lowercase puts the text in lower case first, but for the special tokens in it.
	Lowercase bool
	// Escape, unless it is 0, is a character that is dropped from the text. A special token that has it inside is
	// plain text. So one text can hold both a chat's control tokens and what its users typed.
	Escape rune
}

// Open reads a model's folder, a tokenizer.json or a GGUF file.
// Only a folder's tokenizer_config.json is followed, not one that lies beside a file.
func Open(path string) (*Tokenizer, error) { return opened(tokenize.Open(path)) }

// OpenFS is Open for a model's folder that is the root of a file system, such as a part of an embed.FS.
func OpenFS(files fs.FS) (*Tokenizer, error) {
	return opened(tokenize.OpenFolder(folder.OpenFS(files)))
}

func opened(t *tokenize.Tokenizer, err error) (*Tokenizer, error) {
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return (*Tokenizer)(t), nil
}

func (t *Tokenizer) inner() *tokenize.Tokenizer { return (*tokenize.Tokenizer)(t) }

// Encode returns a text's tokens, with the model's own around them. opts may be nil.
// With a limit it reads little more of the text than it needs.
func (t *Tokenizer) Encode(text string, opts *Options) ([]int, error) {
	return t.inner().Encode(text, (*tokenize.Options)(opts))
}

// A Span is the bytes of the caller's text from Start up to End.
type Span struct{ Start, End int }

// EncodeSpans is Encode, and also returns where each token lies in the text. It reads the whole text.
// Tokens that share a character each have all of it, and the model's own have an empty span at 0.
func (t *Tokenizer) EncodeSpans(text string, opts *Options) ([]int, []Span, error) {
	encoded, found, err := t.inner().EncodeSpans(context.Background(), text, (*tokenize.Options)(opts))
	spans := make([]Span, len(found))
	for i, span := range found {
		spans[i] = Span(span)
	}
	return encoded.IDs, spans, err
}

// EncodePair returns the tokens of two texts that the model reads together, such as a query and a
// passage, and the type id of each token. With a limit, the longer text is cut first.
func (t *Tokenizer) EncodePair(first, second string, opts *Options) (ids, typeIDs []int, err error) {
	return t.inner().EncodePair(first, second, (*tokenize.Options)(opts))
}

// Decode returns the text of some tokens, as AutoTokenizer's decode does. That has the text of special
// tokens too: [Tokenizer.IsSpecial] tells which to leave out. Bytes that make no character become U+FFFD.
func (t *Tokenizer) Decode(ids []int) (string, error) { return t.inner().Decode(ids) }

// Size returns a number that every id is below.
func (t *Tokenizer) Size() int { return t.inner().Size() }

// Token returns a token as the vocabulary spells it, or "" if there is no such id.
func (t *Tokenizer) Token(id int) string { return t.inner().Token(id) }

// Bytes returns what a token adds to a text that has begun, which may be only a part of a character.
func (t *Tokenizer) Bytes(id int) []byte { return t.inner().Bytes(id) }

// IsSpecial reports whether a token controls the model, as a begin token does, and is no part of a text.
func (t *Tokenizer) IsSpecial(id int) bool { return t.inner().IsSpecial(id) }

// Begin returns the token that begins a text, or −1 if the tokenizer names none.
func (t *Tokenizer) Begin() int { return t.inner().Begin() }

// Ends returns the tokens that end a text. The first is the one that the tokenizer names as its end token.
func (t *Tokenizer) Ends() []int { return t.inner().Ends() }

// A Stream decodes tokens as they come, and never splits a character. One goroutine at a time may use it.
//
// Its text is Decode's, except that it takes nothing back. So it does not tidy the spaces that a
// WordPiece or Unigram model leaves around an apostrophe, and a broken character is always one U+FFFD.
type Stream tokenize.Stream

// NewStream returns a stream at the start of a text. To go on from a prompt, add the prompt's tokens first.
func (t *Tokenizer) NewStream() *Stream { return (*Stream)(t.inner().NewStream()) }

// Add returns the text that a token completes, which may be none.
func (s *Stream) Add(id int) (string, error) { return (*tokenize.Stream)(s).Add(id) }

// Flush ends the text. It returns U+FFFD if that ends inside a character.
func (s *Stream) Flush() string { return (*tokenize.Stream)(s).Flush() }
