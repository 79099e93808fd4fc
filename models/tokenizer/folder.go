package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/packmul/packmul/internal/settings"
)

// config is a tokenizer_config.json.
type config struct {
	Class          string             `json:"tokenizer_class"`
	Added          map[int]addedToken `json:"added_tokens_decoder"`
	SpecialAsText  bool               `json:"split_special_tokens"`
	Tidies         bool               `json:"clean_up_tokenization_spaces"`
	TruncationSide string             `json:"truncation_side"`

	// Only some classes read these.
	Lowers       *bool `json:"do_lower_case"`
	Ideographs   *bool `json:"tokenize_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	AddSpace     *bool `json:"add_prefix_space"`
	Legacy       bool  `json:"legacy"`
	AddBegin     bool  `json:"add_bos_token"` // transformers reads these two only where there is no tokenizer.json
	AddEnd       bool  `json:"add_eos_token"`

	members map[string]json.RawMessage // all of them, since any whose name ends in _token is a special token
	named   map[string]int             // the ids of those
}

func openFolder(dir string) (*Tokenizer, error) {
	var model struct {
		Type  string `json:"model_type"`
		Class string `json:"tokenizer_class"`
	}
	if err := settings.ReadOptional(dir, "config.json", &model); err != nil {
		return nil, err
	}
	c, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	d, err := readDescription(filepath.Join(dir, "tokenizer.json"))
	isListed := errors.Is(err, fs.ErrNotExist)
	if isListed {
		d, err = readLists(dir)
	}
	if err != nil {
		return nil, err
	}
	cl, err := chooseClass(cmp.Or(c.Class, model.Class), model.Type, d)
	if err != nil {
		return nil, err
	}
	if isListed && cl.rebuild == nil {
		return nil, fmt.Errorf("%s has no tokenizer.json, and names no tokenizer_class that can do without one", dir)
	}
	if err := c.gatherTokens(dir, d, cl); err != nil {
		return nil, err
	}
	if cl.rebuild != nil {
		cl.rebuild(d, c)
	}
	t, err := d.build(dir)
	if err != nil {
		return nil, err
	}
	if isListed && d.PostProcessor == nil {
		t.single, t.pair = surroundingTemplates(c.idIf(c.AddBegin, "bos_token"), c.idIf(c.AddEnd, "eos_token"))
	}
	t.specialAsText, t.decoding.tidies = c.SpecialAsText, c.Tidies && d.modelType() != "BPE"
	if c.TruncationSide != "" {
		t.keepsEnd = c.TruncationSide == "left"
	}
	t.begin = c.id("bos_token")
	if c.id("eos_token") >= 0 {
		t.ends = []int{c.id("eos_token")}
	}
	return t, nil
}

func readConfig(dir string) (*config, error) {
	c := &config{members: map[string]json.RawMessage{}, named: map[string]int{}}
	if err := settings.ReadOptional(dir, "tokenizer_config.json", &c.members); err != nil {
		return nil, err
	}
	if err := decodeMembers(c.members, c); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", filepath.Join(dir, "tokenizer_config.json"), err)
	}
	if c.Added != nil {
		return c, nil
	}
	return c, settings.ReadOptional(dir, "special_tokens_map.json", &c.members) // older folders keep those apart
}

// id returns that of a named token, such as "bos_token", or −1.
func (c *config) id(name string) int {
	id, ok := c.named[name]
	if !ok {
		return -1
	}
	return id
}

func (c *config) idIf(wanted bool, name string) int {
	if !wanted {
		return -1
	}
	return c.id(name)
}

// readLists reads the vocabulary of a folder that has no tokenizer.json.
func readLists(dir string) (*description, error) {
	d := &description{}
	if pieces, err := readLines(dir, "vocab.txt"); !errors.Is(err, fs.ErrNotExist) {
		for id := 0; id < len(pieces) && err == nil; id++ {
			err = d.vocabulary.add(strings.TrimRightFunc(pieces[id], unicode.IsSpace), id)
		}
		return d, err
	}
	var ids map[string]int
	err := settings.Read(dir, "vocab.json", &ids)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no tokenizer.json, vocab.txt or vocab.json: %w; download tokenizer.json too, since a tokenizer.model cannot be read", dir, fs.ErrNotExist)
	}
	for piece, id := range ids {
		err = cmp.Or(err, d.vocabulary.add(piece, id))
	}
	if err != nil {
		return nil, err
	}
	merges, err := readLines(dir, "merges.txt")
	for _, merge := range merges {
		if left, right, _ := strings.Cut(merge, " "); merge != "" && !strings.HasPrefix(merge, "#version") {
			d.merges = append(d.merges, [2]string{left, right})
		}
	}
	return d, err
}

func readLines(dir, name string) (lines []string, err error) {
	content, err := settings.ReadText(filepath.Join(dir, name))
	for line := range strings.Lines(content) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines, err
}
