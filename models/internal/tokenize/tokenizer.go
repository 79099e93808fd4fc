// Package tokenize is the inside of package tokenizer, with what only the models need of it.
package tokenize

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// A Tokenizer cuts text into words, and words into tokens. It is safe for concurrent use.
type Tokenizer struct {
	vocabulary
	added           map[int]addedToken
	raw, normalized addedTokens // those that are found before normalizing, and after it
	normalizers     []normalizer
	aligners        []func() aligner // for each normalizer; few programs need them
	splitters       []splitter
	rewriters       map[int]rewriter // for the splitters that also change their text
	trims           trimming
	model           model
	single, pair    template
	decoding        decoding

	specialAsText bool // whatever the options say
	keepsEnd      bool // whether a text that is too long loses its start
	begin         int
	ends          []int
	named         map[string]int // such as "bos_token"
}

// Options are tokenizer.Options.
type Options struct {
	Bare, SpecialAsText bool
	MaxTokens           int
	Lowercase           bool
	Escape              rune
}

var errNotMade = errors.New("tokenizer: this Tokenizer was not made by tokenizer.Open; use tokenizer.Open")

// Open reads a model's folder, a tokenizer.json or a GGUF file.
func Open(path string) (*Tokenizer, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return OpenFolder(folder.Open(path))
	case isGGUF(path) || strings.EqualFold(filepath.Ext(path), ".gguf"):
		return openGGUF(path)
	}
	d, err := readDescription(folder.Open(filepath.Dir(path)), filepath.Base(path))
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

// NamedTokens returns the text of each token that has a name, such as "eos_token", as a chat template gets them.
func (t *Tokenizer) NamedTokens() map[string]string {
	texts := map[string]string{}
	for name, id := range t.named {
		texts[name] = t.Token(id)
	}
	return texts
}

// CheckSameVocabulary names the first token that is another in the model's tokenizer.
func (t *Tokenizer) CheckSameVocabulary(model *Tokenizer) error {
	for id := range max(t.Size(), model.Size()) {
		if t.Token(id) != model.Token(id) {
			return fmt.Errorf("it has another vocabulary: its token %d is %.40q, and the model's is %.40q",
				id, t.Token(id), model.Token(id))
		}
	}
	return nil
}
