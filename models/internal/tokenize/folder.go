package tokenize

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/packmul/packmul/models/internal/folder"
)

// config is a tokenizer_config.json. Any member whose name ends in _token is a special token.
type config struct {
	*folder.Settings
	Added map[int]addedToken

	// Only some classes read these.
	Lowers, Ideographs, StripAccents, AddSpace, Trims *bool
	Legacy                                            bool

	named map[string]int // the special tokens' ids
}

// OpenFolder reads the tokenizer of a model's folder.
func OpenFolder(f *folder.Folder) (*Tokenizer, error) {
	model, c := f.Settings(folder.Config), readConfig(f)
	className := folder.Get(c.Settings, "tokenizer_class", folder.Get(model, "tokenizer_class", ""))
	modelType := folder.Get(model, "model_type", "")
	if err := cmp.Or(model.Err(), c.Err()); err != nil {
		return nil, err
	}
	d, err := readDescription(f, folder.Tokenizer)
	isListed := errors.Is(err, fs.ErrNotExist)
	if isListed {
		d, err = readLists(f)
	}
	if err != nil {
		return nil, err
	}
	cl, err := chooseClass(className, modelType, d)
	if err != nil {
		return nil, err
	}
	if isListed && cl.rebuild == nil {
		return nil, fmt.Errorf("%s has no tokenizer.json, and names no tokenizer_class that can do without one",
			f.Path("."))
	}
	if err := c.gatherTokens(f, d, cl); err != nil {
		return nil, err
	}
	if cl.rebuild != nil {
		cl.rebuild(d, c)
	}
	t, err := d.build(f.Path("."))
	if err != nil {
		return nil, err
	}
	if isListed && d.PostProcessor == nil { // only then does transformers read these two
		t.single, t.pair = surroundingTemplates(c.idIf("add_bos_token", "bos_token"),
			c.idIf("add_eos_token", "eos_token"))
	}
	c.apply(t, d)
	// transformers mends the pattern only of a large vocabulary that Mistral may have made.
	if t.Size() > 100_000 && (modelType == "" || modelType == "mistral") {
		folder.Require(c.Settings, "fix_mistral_regex", false)
	}
	if c.Err() != nil {
		return nil, c.Err()
	}
	return t, nil
}

// apply follows the settings that every class has.
func (c *config) apply(t *Tokenizer, d *description) {
	t.specialAsText = folder.Get(c.Settings, "split_special_tokens", false)
	t.decoding.tidies = folder.Get(c.Settings, "clean_up_tokenization_spaces", false) && d.modelType() != "BPE"
	if side := folder.Require(c.Settings, "truncation_side", "", "left", "right"); side != "" {
		t.keepsEnd = side == "left"
	}
	t.named = c.named
	t.begin = c.id("bos_token")
	if c.id("eos_token") >= 0 {
		t.ends = []int{c.id("eos_token")}
	}
}

func readConfig(f *folder.Folder) *config {
	s := f.Settings(folder.TokenizerConfig)
	c := &config{
		Settings:     s,
		Added:        folder.Get[map[int]addedToken](s, "added_tokens_decoder", nil),
		Lowers:       folder.Get[*bool](s, "do_lower_case", nil),
		Ideographs:   folder.Get[*bool](s, "tokenize_chinese_chars", nil),
		StripAccents: folder.Get[*bool](s, "strip_accents", nil),
		AddSpace:     folder.Get[*bool](s, "add_prefix_space", nil),
		Trims:        folder.Get[*bool](s, "trim_offsets", nil),
		Legacy:       folder.Get(s, "legacy", false),
		named:        map[string]int{},
	}
	s.RefuseUnread(folder.Neutral{"auto_map": {"{}"}}, "code in a model's folder is never run")
	s.RefuseUnread(folder.Neutral{"fast_tokenizer_files": {"[]"}, "init_inputs": {"[]"}}, "that cannot be followed")
	if c.Added == nil { // older folders keep their special tokens apart
		s.Overlay(f.Settings(folder.SpecialTokens))
	}
	return c
}

// id returns that of a named token, such as "bos_token", or −1.
func (c *config) id(name string) int {
	id, ok := c.named[name]
	if !ok {
		return -1
	}
	return id
}

func (c *config) idIf(setting, name string) int {
	if !folder.Get(c.Settings, setting, false) {
		return -1
	}
	return c.id(name)
}

// readLists reads the vocabulary of a folder that has no tokenizer.json.
func readLists(f *folder.Folder) (*description, error) {
	d := &description{}
	if pieces, err := readLines(f, "vocab.txt"); !errors.Is(err, fs.ErrNotExist) {
		for id := 0; id < len(pieces) && err == nil; id++ {
			err = d.vocabulary.add(strings.TrimRightFunc(pieces[id], unicode.IsSpace), id)
		}
		return d, err
	}
	var ids map[string]int
	err := folder.Read(f, "vocab.json", &ids)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no tokenizer.json, vocab.txt or vocab.json: %w; "+
			"SentencePiece's spm.model or tokenizer.model cannot be read, so convert that in transformers, with "+
			"AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)", f.Path("."), fs.ErrNotExist)
	}
	for piece, id := range ids {
		err = cmp.Or(err, d.vocabulary.add(piece, id))
	}
	if err != nil {
		return nil, err
	}
	merges, err := readLines(f, "merges.txt")
	for _, merge := range merges {
		if left, right, _ := strings.Cut(merge, " "); merge != "" && !strings.HasPrefix(merge, "#version") {
			d.merges = append(d.merges, [2]string{left, right})
		}
	}
	return d, err
}

func readLines(f *folder.Folder, name string) (lines []string, err error) {
	content, err := f.Text(name)
	for line := range strings.Lines(content) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines, err
}
