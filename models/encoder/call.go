package encoder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/models/tokenizer"
)

// An item is one text on its way through the model.
type item struct {
	tokens, types []int
	skipped       int // the first tokens, which pooling leaves out

	call   *call
	index  int // among the call's texts
	result *[]float32
}

// run gives each of so many texts its result. It tokenizes them a stretch at a time, which bounds its memory.
func (m *Model) run(ctx context.Context, count int, prepare func(i int) (item, error)) ([][]float32, error) {
	if !m.isMade() {
		return nil, errNotMade
	}
	if !m.calls.Enter() {
		return nil, errClosed
	}
	defer m.calls.Leave()
	results := make([][]float32, count)
	var stretch []item
	tokens := 0
	for i := range count {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		next, err := prepare(i)
		if err == nil {
			err = m.check(next)
		}
		if err != nil {
			return nil, textError(i, err)
		}
		next.index, next.result = i, &results[i]
		stretch, tokens = append(stretch, next), tokens+len(next.tokens)
		if tokens < m.batcher.stretchTokens() && i < count-1 {
			continue
		}
		if err := m.batcher.do(ctx, stretch); err != nil {
			return nil, err
		}
		stretch, tokens = nil, 0
	}
	return results, ctx.Err()
}

func textError(index int, err error) error {
	return fmt.Errorf("encoder: the text at index %d: %w", index, err)
}

func (m *Model) check(text item) error {
	if len(text.tokens) == 0 {
		return errors.New("it has no tokens, and this model adds none of its own")
	}
	return m.weights.CheckTokens(text.tokens, text.types)
}

func (m *Model) single(r roleSettings, text string) (item, error) {
	opts := &tokenizer.Options{MaxTokens: r.limit, Lowercase: m.lowers}
	tokens, err := m.tokenizer.Encode(r.prompt+text, opts)
	if err != nil || !m.skipsPrompt || r.prompt == "" {
		return item{tokens: tokens}, err
	}
	prompt, err := m.tokenizer.Encode(r.prompt, opts)
	if len(prompt) > 0 && m.tokenizer.IsSpecial(prompt[len(prompt)-1]) {
		prompt = prompt[:len(prompt)-1]
	}
	return item{tokens: tokens, skipped: min(len(prompt), len(tokens))}, err
}

func (m *Model) pair(first, second string) (item, error) {
	r := m.roles[plain]
	tokens, types, err := m.tokenizer.EncodePair(r.prompt+first, second, &tokenizer.Options{MaxTokens: r.limit, Lowercase: m.lowers})
	if !m.takesTypes || !slices.Contains(types, 1) {
		types = nil
	}
	return item{tokens: tokens, types: types}, err
}
