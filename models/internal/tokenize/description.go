package tokenize

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// description is a tokenizer.json. Its padding and its limit are for the caller to choose.
type description struct {
	Added         []addedToken `json:"added_tokens"`
	Normalizer    *stage       `json:"normalizer"`
	PreTokenizer  *stage       `json:"pre_tokenizer"`
	PostProcessor *stage       `json:"post_processor"`
	Decoder       *stage       `json:"decoder"`
	Truncation    struct{ Direction string }

	model      modelSettings
	vocabulary vocabulary
	scores     []float64
	merges     [][2]string
}

type modelSettings struct {
	Type         string  `json:"type"`
	Unknown      string  `json:"unk_token"`
	UnknownID    *int    `json:"unk_id"`
	Continuation string  `json:"continuing_subword_prefix"`
	WordEnd      string  `json:"end_of_word_suffix"`
	LongestWord  int     `json:"max_input_chars_per_word"`
	Dropout      float64 `json:"dropout"`
	ByteFallback bool    `json:"byte_fallback"`
	FuseUnknown  bool    `json:"fuse_unk"`
	IgnoreMerges bool    `json:"ignore_merges"`
}

func readDescription(f *folder.Folder, name string) (*description, error) {
	content, err := f.Text(name)
	if err != nil {
		return nil, err
	}
	d, err := parseDescription(content)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read as a tokenizer.json: %w", f.Path(name), err)
	}
	return d, nil
}

func parseDescription(content string) (*description, error) {
	d, s := &description{}, &scanner{text: content}
	others, ofModel := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	s.eachMember(func(key string) {
		if key != "model" {
			others[key] = s.raw()
			return
		}
		s.eachMember(func(key string) {
			switch key {
			case "vocab":
				d.scanVocabulary(s)
			case "merges":
				d.scanMerges(s)
			default:
				ofModel[key] = s.raw()
			}
		})
	})
	if s.peek() != 0 {
		s.fail("the end")
	}
	if s.err != nil {
		return nil, s.err
	}
	if err := decodeMembers(others, d); err != nil {
		return nil, err
	}
	return d, decodeMembers(ofModel, &d.model)
}

func decodeMembers[T any](members map[string]json.RawMessage, into *T) error {
	object, err := json.Marshal(members)
	if err != nil {
		return err
	}
	return json.Unmarshal(object, into)
}

// scanVocabulary reads an object of ids, or Unigram's list of pieces and scores.
func (d *description) scanVocabulary(s *scanner) {
	var entries []trieKey
	d.vocabulary, d.scores = vocabulary{}, nil
	if s.peek() == '{' {
		s.eachMember(func(piece string) {
			id := s.number()
			if id != math.Trunc(id) || id < 0 || id >= maxTokens {
				s.fail(fmt.Sprint("an id below ", maxTokens))
			}
			entries = append(entries, trieKey{piece, int32(id)})
		})
	} else {
		s.each('[', ']', func() {
			s.expect('[')
			entries = append(entries, trieKey{s.string(), int32(len(entries))})
			s.expect(',')
			d.scores = append(d.scores, s.number())
			s.expect(']')
		})
	}
	d.vocabulary.ids, d.vocabulary.pieces = make(map[string]int32, len(entries)), make([]string, 0, len(entries))
	for i := 0; i < len(entries) && s.err == nil; i++ {
		// The copy lets the file's text go.
		s.err = d.vocabulary.add(strings.Clone(entries[i].text), int(entries[i].value))
	}
}

// scanMerges reads pairs of pieces. In older files, each is one string with a space.
func (d *description) scanMerges(s *scanner) {
	d.merges = make([][2]string, 0, len(d.vocabulary.pieces))
	s.each('[', ']', func() {
		var pair [2]string
		if s.accept('[') {
			pair[0] = s.string()
			s.expect(',')
			pair[1] = s.string()
			s.expect(']')
		} else {
			pair[0], pair[1], _ = strings.Cut(s.string(), " ")
		}
		d.merges = append(d.merges, pair)
	})
}

// build makes the tokenizer. path is for errors.
func (d *description) build(path string) (*Tokenizer, error) {
	t := &Tokenizer{
		vocabulary: d.vocabulary, added: map[int]addedToken{}, single: plainSingle, pair: plainPair,
		decoding: decoding{spell: joinWithSpaces}, keepsEnd: d.Truncation.Direction == "Left", begin: -1,
	}
	b := builder{Tokenizer: t}
	for _, step := range []func() error{
		func() error { return d.Normalizer.each(b.addNormalizer) },
		func() error { return d.PreTokenizer.each(b.addSplitter) },
		func() error { return d.PostProcessor.each(b.addTemplates) },
		func() error { return d.Decoder.each(b.addDecoder) },
		func() error { return b.setModel(d) },
		func() error { return b.addTokens(d.Added) },
		func() error { return t.single.check(1, len(t.pieces)) },
		func() error { return t.pair.check(2, len(t.pieces)) },
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("the tokenizer in %s cannot be run: %w", path, err)
		}
	}
	return t, nil
}

// modelType allows for older files, which leave it out.
func (d *description) modelType() string {
	switch {
	case d.model.Type != "":
		return d.model.Type
	case d.scores != nil:
		return "Unigram"
	case d.merges != nil:
		return "BPE"
	case d.model.LongestWord > 0:
		return "WordPiece"
	}
	return ""
}

func (b *builder) setModel(d *description) error {
	const longestWord = 1000 // bounds the work that WordPiece does on one
	m, v, kind := &d.model, &b.vocabulary, d.modelType()
	unknown := v.id(m.Unknown)
	var fallback *byteTable
	if m.ByteFallback {
		fallback = v.fallbackBytes()
	}
	switch {
	case kind != "WordPiece" && kind != "BPE" && kind != "Unigram":
		return fmt.Errorf("its model is %.40q, and only WordPiece, BPE and Unigram are supported", kind)
	case b.isByteLevel && kind != "BPE":
		return fmt.Errorf("a ByteLevel pre-tokenizer is not supported with %s", kind)
	case kind == "Unigram":
		u, err := newUnigram(v, d.scores, or(m.UnknownID, -1))
		if err == nil {
			u.fallback = fallback
			b.model = u
		}
		return err
	case unknown < 0 && (m.Unknown != "" || kind == "WordPiece"):
		return fmt.Errorf("its unk_token %.40q is not in its vocabulary", m.Unknown)
	case m.LongestWord > longestWord:
		return fmt.Errorf("its max_input_chars_per_word is past the limit of %d", longestWord)
	case kind == "WordPiece":
		b.model = &wordPiece{v, unknown, m.Continuation, m.LongestWord}
		return nil
	case m.Dropout != 0 || m.Continuation != "" || m.WordEnd != "" || b.isByteLevel && m.ByteFallback:
		return errors.New("BPE with dropout, continuing_subword_prefix or end_of_word_suffix, " +
			"or with both ByteLevel and byte_fallback, is not supported")
	}
	merging := newBPE(v, b.isByteLevel)
	merging.unknown = unknown
	merging.fallback = fallback
	merging.fuseUnknown = m.FuseUnknown
	merging.ignoreMerges = m.IgnoreMerges
	b.model = merging
	return merging.setMerges(d.merges)
}

func (t *Tokenizer) addTokens(tokens []addedToken) error {
	for _, token := range tokens {
		if err := t.setPiece(token.ID, token.Content); err != nil {
			return err
		}
		t.added[token.ID] = token
	}
	t.indexAdded()
	return nil
}
