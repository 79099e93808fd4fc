package encoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// An Entity is a run of words that the model has given one label.
type Entity struct {
	Label      string // without its B- or I-
	Start, End int    // bytes of the text
	Score      float32
}

var errNoRoom = errors.New("encoder: the model's limit of tokens leaves no room for the text")

// Entities returns those of each text, in order. A word has the label of its first token, as under transformers'
// strategy "first", and it begins where the tokenizer splits the text.
//
// It reads a long text in overlapping windows, and takes each token's label from the one where it has the most context.
func (m *Model) Entities(ctx context.Context, texts []string) ([][]Entity, error) {
	switch {
	case !m.isMade():
		return nil, errNotMade
	case len(m.weights.TokenLabels) == 0:
		return nil, fmt.Errorf("encoder: this model%s has no head for entities (ForTokenClassification); "+
			"use one such as dslim/bert-base-NER", m.className())
	}
	own, _ := m.words.Surround(nil)
	size := m.roles[plain].limit - len(own)
	if size < 1 {
		return nil, errNoRoom
	}
	// Texts go a stretch at a time, which bounds the memory of their tokens.
	entities := make([][]Entity, 0, len(texts))
	var stretch []taggedText
	tokens := 0
	for i, text := range texts {
		located, err := m.locate(ctx, text)
		if err != nil {
			return nil, cmp.Or(ctx.Err(), textError(i, err))
		}
		stretch = append(stretch, taggedText{i, text, located, windowsOver(len(located.IDs), size, size/4)})
		tokens += len(located.IDs)
		if tokens < m.batcher.stretchTokens() && i < len(texts)-1 {
			continue
		}
		found, err := m.tag(ctx, stretch)
		if err != nil {
			return nil, err
		}
		entities = append(entities, found...)
		stretch, tokens = nil, 0
	}
	return entities, ctx.Err()
}

type taggedText struct {
	index int
	text  string
	tokenize.Located
	windows []window
}

func (m *Model) tag(ctx context.Context, texts []taggedText) (entities [][]Entity, err error) {
	var items []item
	for _, t := range texts {
		for i := range t.windows {
			w := &t.windows[i]
			next := item{output: eachTokensLogits, index: t.index}
			next.tokens, w.offset = m.words.Surround(t.IDs[w.first:w.end])
			items = append(items, next)
		}
	}
	logits, err := m.run(ctx, len(items), func(i int) (item, error) { return items[i], nil })
	if err != nil {
		return nil, err
	}
	for _, t := range texts {
		entities = append(entities, m.group(t, logits[:len(t.windows)]))
		logits = logits[len(t.windows):]
	}
	return entities, nil
}

// group gives each word the label of its first token, and joins the words of one entity.
func (m *Model) group(t taggedText, logits [][]float32) (entities []Entity) {
	labels := m.weights.TokenLabels
	at, words := 0, 0 // the window, and the words of the last entity
	var end int
	for token := 0; token < len(t.IDs); token = end {
		for at+1 < len(t.windows) && token >= (t.windows[at].end+t.windows[at+1].first)/2 {
			at++
		}
		end = t.Word(t.text, token)
		span := tokenize.Span{Start: t.Spans[token].Start, End: t.Spans[end-1].End}
		if strings.TrimSpace(t.text[span.Start:span.End]) == "" {
			continue
		}
		w := t.windows[at]
		shares := softmax(logits[at][(w.offset+token-w.first)*len(labels):][:len(labels)])
		score := slices.Max(shares)
		label, begins := strings.CutPrefix(labels[slices.Index(shares, score)], "B-")
		if !begins {
			label = strings.TrimPrefix(label, "I-")
		}
		if len(entities) == 0 || begins || label != entities[len(entities)-1].Label {
			entities = append(entities, Entity{Label: label, Start: span.Start})
			words = 0
		}
		last := &entities[len(entities)-1]
		words++
		last.End = span.End
		last.Score += (score - last.Score) / float32(words)
	}
	return slices.DeleteFunc(entities, func(e Entity) bool { return e.Label == "O" })
}
