package tokenize

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// noLimit leaves room for sums.
const noLimit = math.MaxInt / 32

// A template says what goes around one text, or around two.
type template []templateItem

type templateItem struct {
	text   int // 1 or 2, or 0 for a token
	id     int
	typeID int
}

func tokenItem(id, typeID int) templateItem { return templateItem{id: id, typeID: typeID} }

var (
	plainSingle = template{{text: 1}}
	plainPair   = template{{text: 1}, {text: 2, typeID: 1}}
)

// bertTemplates returns those of BERT, whose second text has type 1.
func bertTemplates(first, last int) (single, pair template) {
	single = template{tokenItem(first, 0), {text: 1}, tokenItem(last, 0)}
	return single, slices.Concat(single, template{{text: 2, typeID: 1}, tokenItem(last, 1)})
}

// robertaTemplates returns those of RoBERTa, which has no types, and two separators.
func robertaTemplates(first, last int) (single, pair template) {
	single, _ = bertTemplates(first, last)
	return single, slices.Concat(single, template{tokenItem(last, 0), {text: 2}, tokenItem(last, 0)})
}

// surroundingTemplates puts the same tokens around each text. An id of −1 is left out.
func surroundingTemplates(first, last int) (single, pair template) {
	around := func(text int) template {
		items := template{tokenItem(first, text-1), {text: text, typeID: text - 1}, tokenItem(last, text-1)}
		return slices.DeleteFunc(items, func(item templateItem) bool { return item.id < 0 })
	}
	return around(1), append(around(1), around(2)...)
}

// check refuses a template that does not have each of so many texts once, or whose tokens are not in the vocabulary.
func (t template) check(texts, size int) error {
	var counts [3]int
	for _, item := range t {
		if item.text == 0 && (item.id < 0 || item.id >= size) {
			return errors.New("its special tokens are outside its vocabulary")
		}
		counts[item.text]++
	}
	if counts[1] != 1 || counts[2] != texts-1 {
		return errors.New("its post-processor does not have each text once")
	}
	return nil
}

// room returns how many tokens the texts may have.
func (t template) room(opts *Options) (int, error) {
	own := 0
	for _, item := range t {
		if item.text == 0 && !opts.Bare {
			own++
		}
	}
	switch {
	case opts.MaxTokens == 0:
		return noLimit, nil
	case opts.MaxTokens < own || opts.MaxTokens < 0:
		return 0, fmt.Errorf("tokenizer: MaxTokens is %d, but the model's own tokens alone are %d", opts.MaxTokens, own)
	}
	return min(opts.MaxTokens-own, noLimit), nil
}

func (t template) fill(opts *Options, withTypes bool, first, second []int) (ids, typeIDs []int) {
	ids = make([]int, 0, len(t)+len(first)+len(second))
	for _, item := range t {
		if item.text > 0 || !opts.Bare {
			ids = append(ids, [...][]int{{item.id}, first, second}[item.text]...)
		}
		for withTypes && len(typeIDs) < len(ids) {
			typeIDs = append(typeIDs, item.typeID)
		}
	}
	return ids, typeIDs
}
