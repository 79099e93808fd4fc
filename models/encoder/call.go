package encoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// An item is one text on its way through the model.
type item struct {
	tokens, types []int
	skipped       int // the first tokens, which pooling leaves out
	isCut         bool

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
	reportCut, _ := ctx.Value(onTruncateKey{}).(func(int))
	var stretch []item
	tokens := 0
	for i := range count {
		next, err := prepare(i)
		if next.isCut && reportCut != nil {
			reportCut(i)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err := cmp.Or(err, m.check(next)); err != nil {
			return nil, textError(i, err)
		}
		next.index = i
		next.result = &results[i]
		stretch = append(stretch, next)
		tokens += len(next.tokens)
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

func (m *Model) single(ctx context.Context, r roleSettings, text string) (item, error) {
	opts := &tokenize.Options{MaxTokens: r.limit, Lowercase: m.lowers}
	encoded, err := m.words.EncodeOne(ctx, r.prompt+text, opts)
	one := item{tokens: encoded.IDs, isCut: encoded.IsCut}
	if err != nil || !m.skipsPrompt || r.prompt == "" {
		return one, err
	}
	prompt, err := m.words.Encode(r.prompt, opts)
	if len(prompt) > 0 && m.words.IsSpecial(prompt[len(prompt)-1]) {
		prompt = prompt[:len(prompt)-1]
	}
	one.skipped = min(len(prompt), len(one.tokens))
	return one, err
}

func (m *Model) pair(ctx context.Context, first, second string) (item, error) {
	r := m.roles[plain]
	encoded, err := m.words.EncodeTwo(ctx, r.prompt+first, second,
		&tokenize.Options{MaxTokens: r.limit, Lowercase: m.lowers})
	both := item{tokens: encoded.IDs, isCut: encoded.IsCut}
	if m.takesTypes && slices.Contains(encoded.Types, 1) {
		both.types = encoded.Types
	}
	return both, err
}
