package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/packmul/packmul/examples/internal/folder"
)

// description is a tokenizer.json. Its truncation and padding are for the caller to do.
type description struct {
	Added         []addedToken `json:"added_tokens"`
	Normalizer    *stage       `json:"normalizer"`
	PreTokenizer  *stage       `json:"pre_tokenizer"`
	PostProcessor *stage       `json:"post_processor"`
	Decoder       *stage       `json:"decoder"`
	Model         struct {
		Type         string            `json:"type"`
		Vocabulary   json.RawMessage   `json:"vocab"`
		Merges       []json.RawMessage `json:"merges"`
		Unknown      string            `json:"unk_token"`
		Continuation string            `json:"continuing_subword_prefix"`
		WordEnd      string            `json:"end_of_word_suffix"`
		LongestWord  int               `json:"max_input_chars_per_word"`
		Dropout      float64           `json:"dropout"`
		ByteFallback bool              `json:"byte_fallback"`
		FuseUnknown  bool              `json:"fuse_unk"`
		IgnoreMerges bool              `json:"ignore_merges"`
	} `json:"model"`
}

// maxTokens bounds a vocabulary, and maxWord the work that WordPiece does on one word.
const maxTokens, maxWord = 1 << 22, 1000

// FromFolder reads a model's tokenizer.json.
func FromFolder(dir string) (*Tokenizer, error) {
	var d description
	if err := folder.ReadJSON(dir, "tokenizer.json", &d); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; download it too, since tokenizer.model and vocab.txt cannot be read", err)
	} else if err != nil {
		return nil, err
	}
	t, err := d.build()
	if err != nil {
		return nil, fmt.Errorf("the model's tokenizer.json cannot be run: %w", err)
	}
	return t, nil
}

func (d *description) build() (*Tokenizer, error) {
	t := &Tokenizer{}
	pieces, err := d.readModel(t)
	if err != nil {
		return nil, err
	}
	spelling := func(piece string) string { return piece }
	err = errors.Join(d.Normalizer.each(t.addNormalizer), d.PreTokenizer.each(t.addSplitter), d.PostProcessor.each(t.addTemplate),
		d.Decoder.each(func(s *stage) error { return t.addDecoder(s, &spelling) }))
	if err != nil {
		return nil, err
	}
	for piece, id := range pieces {
		if err := t.setText(id, spelling(piece)); err != nil {
			return nil, err
		}
	}
	for _, token := range d.Added {
		if err := t.addToken(token); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(slices.Concat(t.prefix, t.suffix), func(id int) bool { return id < 0 || id >= t.Size() }) {
		return nil, errors.New("its special tokens are outside its vocabulary")
	}
	return t, nil
}

func (t *Tokenizer) setText(id int, text string) error {
	if id < 0 || id >= maxTokens {
		return fmt.Errorf("its token %d is outside the limit of %d", id, maxTokens)
	}
	t.texts = append(t.texts, make([]string, max(0, id+1-len(t.texts)))...)
	t.texts[id] = text
	return nil
}

func (t *Tokenizer) addToken(token addedToken) error {
	if token.SingleWord {
		return fmt.Errorf("its added token %.40q has single_word, which is not supported", token.Content)
	}
	if !token.Normalized {
		t.raw.add(token.Content, token)
	} else if normal, err := t.normalize(token.Content); err == nil {
		t.normalized.add(normal, token)
	} else {
		return err
	}
	if token.Special {
		return t.setText(token.ID, "")
	}
	return t.setText(token.ID, token.Content)
}

func (d *description) readModel(t *Tokenizer) (pieces map[string]int, err error) {
	m := &d.Model
	if m.Type == "" && m.LongestWord > 0 { // older files leave it out
		m.Type = "WordPiece"
	} else if m.Type == "" && m.Merges != nil {
		m.Type = "BPE"
	}
	if m.Type != "WordPiece" && m.Type != "BPE" {
		return nil, fmt.Errorf("its model is %.40q, and only WordPiece and BPE are supported", m.Type)
	}
	var v vocabulary
	if err := json.Unmarshal(m.Vocabulary, &v.ids); err != nil {
		return nil, fmt.Errorf("its vocabulary cannot be read: %w", err)
	}
	v.unknown = v.id(m.Unknown)
	switch {
	case v.unknown < 0 && (m.Unknown != "" || m.Type == "WordPiece"):
		return nil, fmt.Errorf("its unk_token %.40q is not in its vocabulary", m.Unknown)
	case m.LongestWord > maxWord:
		return nil, fmt.Errorf("its max_input_chars_per_word is past the limit of %d", maxWord)
	case m.Type == "WordPiece":
		t.encodeWord = (&wordPiece{v, m.Continuation, m.LongestWord}).encode
		return v.ids, nil
	case m.Dropout != 0 || m.Continuation != "" || m.WordEnd != "":
		return nil, errors.New("BPE with dropout, continuing_subword_prefix or end_of_word_suffix is not supported")
	}
	bpe := &rankedBPE{
		vocabulary: v, pairs: make(map[[2]int]rankedPair, len(m.Merges)),
		byteFallback: m.ByteFallback, fuseUnknown: m.FuseUnknown, ignoreMerges: m.IgnoreMerges,
	}
	for _, raw := range m.Merges {
		var pair [2]string // or, in older files, one string with a space
		if raw[0] == '"' {
			err = json.Unmarshal(raw, &pair[0])
			pair[0], pair[1], _ = strings.Cut(pair[0], " ")
		} else {
			err = json.Unmarshal(raw, &pair)
		}
		err = cmp.Or(err, bpe.addMerge(pair[0], pair[1]))
		if err != nil {
			return nil, err
		}
	}
	t.encodeWord = bpe.encode
	return v.ids, nil
}
