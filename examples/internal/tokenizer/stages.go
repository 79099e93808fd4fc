package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A stage is a normalizer, pre-tokenizer, post-processor or decoder in tokenizer.json, with the fields of every kind.
type stage struct {
	Type string `json:"type"`

	Normalizers   []stage `json:"normalizers"`
	PreTokenizers []stage `json:"pretokenizers"`
	Processors    []stage `json:"processors"`
	Decoders      []stage `json:"decoders"`

	Pattern  struct{ String, Regex string } `json:"pattern"`
	Content  string                         `json:"content"`
	Prepend  string                         `json:"prepend"`
	Behavior string                         `json:"behavior"`
	Invert   bool                           `json:"invert"`

	Clean        bool  `json:"clean_text"`
	Ideographs   bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool  `json:"lowercase"`

	AddSpace   *bool  `json:"add_prefix_space"`
	UsePattern *bool  `json:"use_regex"`
	Mark       string `json:"replacement"`
	Scheme     string `json:"prepend_scheme"`
	Split      *bool  `json:"split"`
	EachDigit  bool   `json:"individual_digits"`

	Single []struct{ SpecialToken *struct{ ID string } } `json:"single"`
	Tokens map[string]struct{ IDs []int }                `json:"special_tokens"`
	First  [2]json.RawMessage                            `json:"cls"` // a text and an id
	Last   [2]json.RawMessage                            `json:"sep"`
}

func or(option *bool, byDefault bool) bool { return *cmp.Or(option, &byDefault) }

// each visits a stage, or the stages of a sequence.
func (s *stage) each(visit func(*stage) error) (err error) {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return visit(s)
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		err = cmp.Or(err, inner.each(visit))
	}
	return err
}

func (s *stage) refuse(role string) error {
	return fmt.Errorf("its %s %.40q is not supported, or not with these options", role, s.Type)
}

var forms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func (t *Tokenizer) addNormalizer(s *stage) error {
	add := func(wanted bool, change func(string) string) {
		if wanted {
			t.normalizers = append(t.normalizers, always(change))
		}
	}
	switch form, isForm := forms[s.Type]; {
	case isForm:
		t.normalizers = append(t.normalizers, inForm(form))
	case s.Type == "Lowercase":
		add(true, lower)
	case s.Type == "Prepend":
		add(true, func(text string) string { return strings.Repeat(s.Prepend, min(len(text), 1)) + text })
	case s.Type == "Replace" && s.Pattern.String != "":
		add(true, func(text string) string { return strings.ReplaceAll(text, s.Pattern.String, s.Content) })
	case s.Type == "BertNormalizer":
		add(s.Clean, cleanForBERT)
		add(s.Ideographs, spaceIdeographs)
		add(or(s.StripAccents, s.Lowercase), stripAccentsForBERT)
		add(s.Lowercase, lower)
	default:
		return s.refuse("normalizer")
	}
	return nil
}

func (t *Tokenizer) addSplitter(s *stage) error {
	switch {
	case s.Type == "BertPreTokenizer":
		t.splitters = append(t.splitters, splitForBERT)
	case s.Type == "Digits" && s.EachDigit:
		t.splitters = append(t.splitters, splitDigits)
	case s.Type == "Metaspace" && s.Mark == spaceMark:
		scheme := cmp.Or(s.Scheme, "always")
		if !or(s.AddSpace, true) {
			scheme = "never"
		}
		t.splitters = append(t.splitters, metaspace(s.Mark, scheme, or(s.Split, true)))
	case s.Type == "Split" && s.Behavior == "Isolated" && !s.Invert && s.Pattern.Regex != "":
		return t.addPattern(s.Pattern.Regex)
	case s.Type == "ByteLevel" && !or(s.AddSpace, true):
		if or(s.UsePattern, true) {
			if err := t.addPattern(gpt2Pattern); err != nil {
				return err
			}
		}
		t.splitters = append(t.splitters, spellBytes)
	default:
		return s.refuse("pre-tokenizer")
	}
	return nil
}

func (t *Tokenizer) addPattern(pattern string) error {
	split, err := splitByPattern(pattern)
	t.splitters = append(t.splitters, split)
	return err
}

func (t *Tokenizer) addTemplate(s *stage) error {
	var around [2][]int
	switch s.Type {
	case "ByteLevel": // it moves only offsets
	case "BertProcessing":
		around = [2][]int{{0}, {0}}
		if json.Unmarshal(s.First[1], &around[0][0]) != nil || json.Unmarshal(s.Last[1], &around[1][0]) != nil {
			return s.refuse("post-processor")
		}
	case "TemplateProcessing":
		texts := 0
		for _, item := range s.Single {
			if item.SpecialToken == nil {
				texts++
			} else {
				around[min(texts, 1)] = append(around[min(texts, 1)], s.Tokens[item.SpecialToken.ID].IDs...)
			}
		}
		if texts != 1 {
			return s.refuse("post-processor")
		}
	default:
		return s.refuse("post-processor")
	}
	t.prefix, t.suffix = append(around[0], t.prefix...), append(t.suffix, around[1]...)
	return nil
}

func (t *Tokenizer) addDecoder(s *stage, spelling *func(string) string) error {
	switch {
	case s.Type == "ByteLevel":
		*spelling = byteLevelText
	case s.Type == "Metaspace", s.Type == "Replace" && s.Pattern.String == spaceMark && s.Content == " ":
		*spelling, t.dropsSpace = sentencePieceText, s.Type == "Metaspace" && s.Scheme != "never"
	case s.Type == "Strip" && s.Content == " ":
		t.dropsSpace = true
	case s.Type != "ByteFallback" && s.Type != "Fuse" && s.Type != "WordPiece": // an encoder prints no text
		return s.refuse("decoder")
	}
	return nil
}
