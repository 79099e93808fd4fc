package tokenize

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// A stage is a normalizer, pre-tokenizer, post-processor or decoder in tokenizer.json, with the fields of every kind.
type stage struct {
	Type string `json:"type"`

	Normalizers   []stage `json:"normalizers"`
	PreTokenizers []stage `json:"pretokenizers"`
	Processors    []stage `json:"processors"`
	Decoders      []stage `json:"decoders"`

	Pattern    struct{ String, Regex string } `json:"pattern"`
	Content    string                         `json:"content"`
	Prepend    string                         `json:"prepend"`
	Behavior   behavior                       `json:"behavior"`
	StripLeft  bool                           `json:"strip_left"`
	StripRight bool                           `json:"strip_right"`
	Table      []byte                         `json:"precompiled_charsmap"`
	Prefix     string                         `json:"prefix"`
	Cleanup    bool                           `json:"cleanup"`
	Start      int                            `json:"start"`
	Stop       int                            `json:"stop"`
	Invert     bool                           `json:"invert"`

	Clean        bool  `json:"clean_text"`
	Ideographs   bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool  `json:"lowercase"`

	AddSpace   *bool  `json:"add_prefix_space"`
	Trims      *bool  `json:"trim_offsets"`
	UsePattern *bool  `json:"use_regex"`
	Mark       string `json:"replacement"`
	Scheme     string `json:"prepend_scheme"`
	Split      *bool  `json:"split"`
	EachDigit  bool   `json:"individual_digits"`

	Single []stagePiece                   `json:"single"`
	Pair   []stagePiece                   `json:"pair"`
	Tokens map[string]struct{ IDs []int } `json:"special_tokens"`
	First  [2]json.RawMessage             `json:"cls"` // a text and an id
	Last   [2]json.RawMessage             `json:"sep"`
}

type stagePiece struct{ SpecialToken, Sequence *stageItem }

type stageItem struct {
	ID     string `json:"id"`
	TypeID int    `json:"type_id"`
}

func or[T any](option *T, byDefault T) T { return *cmp.Or(option, &byDefault) }

// each visits a stage, or the stages of a sequence.
func (s *stage) each(visit func(*stage) error) error {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return visit(s)
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		if err := inner.each(visit); err != nil {
			return err
		}
	}
	return nil
}

// find returns the first stage of a type, or nil.
func (s *stage) find(kind string) (found *stage) {
	_ = s.each(func(inner *stage) error { // the visit cannot fail
		if found == nil && inner.Type == kind {
			found = inner
		}
		return nil
	})
	return found
}

func (s *stage) refuse(role string) error {
	return fmt.Errorf("its %s %.40q is not supported, or not with these options", role, s.Type)
}

func (s *stage) pattern() (pattern, error) {
	if s.Pattern.String != "" {
		return literalPattern(s.Pattern.String), nil
	}
	return compilePattern(s.Pattern.Regex)
}

// scheme says which texts Metaspace starts with its mark.
func (s *stage) scheme() string {
	if !or(s.AddSpace, true) {
		return "never"
	}
	return cmp.Or(s.Scheme, "always")
}

// A builder adds stages to a tokenizer.
type builder struct {
	*Tokenizer
	isByteLevel, hasTemplates bool
	decoders                  []string
}

func (b *builder) addNormalizer(s *stage) error {
	step, err := s.normalizer()
	b.normalizers = append(b.normalizers, step)
	b.aligners = append(b.aligners, sync.OnceValue(func() aligner { return s.aligner(step) }))
	return err
}

func (s *stage) normalizer() (normalizer, error) {
	switch form, isForm := forms[s.Type]; {
	case isForm:
		return inForm(form), nil
	case s.Type == "Lowercase":
		return lower, nil
	case s.Type == "StripAccents":
		return stripMarks, nil
	case s.Type == "BertNormalizer":
		return bertNormalizer{s.Clean, s.Ideographs, or(s.StripAccents, s.Lowercase), s.Lowercase}.normalize, nil
	case s.Type == "Prepend":
		return func(text string) string { return strings.Repeat(s.Prepend, min(len(text), 1)) + text }, nil
	case s.Type == "Strip":
		return s.strip, nil
	case s.Type == "Precompiled":
		table, err := newPrecompiled(s.Table)
		return table.normalize, err
	case s.Type == "Replace" && s.Pattern.String != "":
		return func(text string) string { return strings.ReplaceAll(text, s.Pattern.String, s.Content) }, nil
	case s.Type == "Replace":
		p, err := s.pattern()
		if err != nil || !slices.ContainsFunc(p, func(terms []term) bool { return len(terms) != 1 }) {
			return replacing(p, s.Content), err
		}
	}
	return nil, s.refuse("normalizer")
}

func (s *stage) strip(text string) string {
	if s.StripLeft {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if s.StripRight {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}

func (b *builder) addSplitter(s *stage) error {
	add := func(split splitter) { b.splitters = append(b.splitters, split) }
	switch {
	case b.isByteLevel: // the model spells the bytes, so nothing can come after
		return s.refuse("pre-tokenizer after ByteLevel")
	case s.Type == "BertPreTokenizer":
		add(splitByKind(kindToBERT))
	case s.Type == "WhitespaceSplit":
		add(splitByKind(kindToWhitespaceSplit))
	case s.Type == "Digits":
		add(splitDigits(s.EachDigit))
	case s.Type == "Metaspace" && s.Mark == spaceMark &&
		slices.Contains([]string{"always", "first", "never"}, s.scheme()):
		b.addRewriter(markSpaces(s.scheme()))
		add(metaspace(markSpaces(s.scheme()), or(s.Split, true)))
	case s.Type == "Split":
		return b.addSplit(s)
	case s.Type == "ByteLevel":
		b.isByteLevel = true
		if or(s.AddSpace, true) {
			b.addRewriter(withSpace)
			add(addSpace)
		}
		if or(s.UsePattern, true) {
			return b.addSplit(splitStage(gpt2Pattern))
		}
	default:
		return s.refuse("pre-tokenizer")
	}
	return nil
}

// addRewriter comes before the splitter that it belongs to.
func (b *builder) addRewriter(r rewriter) {
	if b.rewriters == nil {
		b.rewriters = map[int]rewriter{}
	}
	b.rewriters[len(b.splitters)] = r
}

func splitStage(source string) *stage {
	s := &stage{Type: "Split", Behavior: isolated}
	s.Pattern.Regex = source
	return s
}

func (b *builder) addSplit(s *stage) error {
	how := s.Behavior
	switch {
	case how == removed && s.Invert:
		how = keptAlone
	case how == isolated:
	case s.Invert || !slices.Contains([]behavior{removed, mergedWithPrevious, mergedWithNext}, how):
		return s.refuse("pre-tokenizer")
	}
	p, err := s.pattern()
	b.splitters = append(b.splitters, splitByPattern(p, how))
	return err
}

func (b *builder) addTemplates(s *stage) error {
	var first, last int
	hasEnds := json.Unmarshal(s.First[1], &first) == nil && json.Unmarshal(s.Last[1], &last) == nil
	if s.Type == "ByteLevel" || s.Type == "RobertaProcessing" {
		b.trims = trimming{isOn: or(s.Trims, true), keepsFirstSpace: or(s.AddSpace, true)}
	}
	switch {
	case s.Type == "ByteLevel": // it moves only spans
		return nil
	case b.hasTemplates:
		return s.refuse("second post-processor")
	case s.Type == "BertProcessing" && hasEnds:
		b.single, b.pair = bertTemplates(first, last)
	case s.Type == "RobertaProcessing" && hasEnds:
		b.single, b.pair = robertaTemplates(first, last)
	case s.Type == "TemplateProcessing":
		b.single, b.pair = s.template(s.Single), s.template(s.Pair)
	default:
		return s.refuse("post-processor")
	}
	b.hasTemplates = true
	return nil
}

func (s *stage) template(pieces []stagePiece) (t template) {
	for _, piece := range pieces {
		if piece.Sequence != nil {
			t = append(t, templateItem{
				text:   map[string]int{"A": 1, "B": 2}[piece.Sequence.ID],
				id:     -1,
				typeID: piece.Sequence.TypeID,
			})
			continue
		}
		token := or(piece.SpecialToken, stageItem{})
		ids := s.Tokens[token.ID].IDs
		if ids == nil {
			ids = []int{-1} // which the check refuses
		}
		for _, id := range ids {
			t = append(t, tokenItem(id, token.TypeID))
		}
	}
	return t
}

// addDecoder takes one stage that spells pieces, and then SentencePiece's three in their usual order.
func (b *builder) addDecoder(s *stage) error {
	d, isFirst, isFused := &b.decoding, len(b.decoders) == 0, slices.Contains(b.decoders, "Fuse")
	b.decoders = append(b.decoders, s.Type)
	if isFirst {
		d.spell = func(piece string, _ bool) string { return piece }
	}
	switch {
	case isFirst && s.Type == "ByteLevel":
		d.spell = spellBytes
	case isFirst && s.Type == "WordPiece":
		d.spell = spellWordPiece(s.Prefix, s.Cleanup)
	case isFirst && s.Type == "Metaspace" && s.Mark == spaceMark:
		d.spell = spellMetaspace(s.scheme() != "never")
	case isFirst && s.Type == "Replace" && s.Pattern.String == spaceMark && s.Content == " ":
		d.spell = spellMetaspace(false)
	case !isFused && s.Type == "ByteFallback":
		d.byteFallback = true
	case isFused && s.Type == "Strip" && s.Content == " " && s.Start == 1 && s.Stop == 0 && !d.stripsSpace:
		d.stripsSpace = true
	case s.Type != "Fuse":
		return s.refuse("decoder")
	}
	return nil
}
