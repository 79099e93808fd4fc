// Package tokenizer turns text into a model's tokens and back.
//
// For a Hugging Face folder it gives the ids of transformers' AutoTokenizer, and for a GGUF
// file llama.cpp's. What it cannot do exactly, it refuses by name. See docs/tokenizer.md.
package tokenizer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Tokenizer cuts text into words, and words into tokens. It is safe for concurrent use.
type Tokenizer struct {
	vocabulary
	added           map[int]addedToken
	raw, normalized addedTokens // those that are found before normalizing, and after it
	normalizers     []normalizer
	splitters       []splitter
	model           model
	single, pair    template
	decoding        decoding

	specialAsText bool // whatever the options say
	keepsEnd      bool // whether a text that is too long loses its start
	begin         int
	ends          []int
}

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

var errNotMade = errors.New("tokenizer: this Tokenizer was not made by tokenizer.Open; use tokenizer.Open")

// Open reads a model's folder, a tokenizer.json or a GGUF file.
// Only a folder's tokenizer_config.json is followed, not one that lies beside a file.
func Open(path string) (*Tokenizer, error) {
	t, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return t, nil
}

func open(path string) (*Tokenizer, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return openFolder(path)
	case isGGUF(path) || strings.EqualFold(filepath.Ext(path), ".gguf"):
		return openGGUF(path)
	}
	d, err := readDescription(path)
	if err != nil {
		return nil, err
	}
	return d.build(path)
}

func (t *Tokenizer) isMade() bool { return t != nil && t.model != nil }

// Size returns a number that every id is below.
func (t *Tokenizer) Size() int {
	if !t.isMade() {
		return 0
	}
	return len(t.pieces)
}

// Token returns a token as the vocabulary spells it, or "" if there is no such id.
func (t *Tokenizer) Token(id int) string {
	if id < 0 || id >= t.Size() {
		return ""
	}
	return t.pieces[id]
}

// IsSpecial reports whether a token controls the model, as a begin token does, and is no part of a text.
func (t *Tokenizer) IsSpecial(id int) bool { return t.isMade() && t.added[id].Special }

// Begin returns the token that begins a text, or −1 if the tokenizer names none.
func (t *Tokenizer) Begin() int {
	if !t.isMade() {
		return -1
	}
	return t.begin
}

// Ends returns the tokens that end a text. The first is the one that the tokenizer names as its end token.
func (t *Tokenizer) Ends() []int {
	if !t.isMade() {
		return nil
	}
	return slices.Clone(t.ends)
}
