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
	output        output

	call   *call
	index  int // among the call's texts
	result *[]float32
}

// An output is what an item's result holds.
type output uint8

const (
	pooled output = iota
	eachTokensState
	eachTokensLogits
)

func (text item) at(index int) item {
	text.index = index
	return text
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
	reportTokens, _ := ctx.Value(onTokensKey{}).(func(int))
	var stretch []item
	tokens, lastCut := 0, -1
	for i := range count {
		next, err := prepare(i)
		if next.isCut && reportCut != nil && next.index != lastCut {
			lastCut = next.index
			reportCut(next.index)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err := cmp.Or(err, m.check(next)); err != nil {
			return nil, textError(next.index, badText{err})
		}
		if reportTokens != nil {
			reportTokens(len(next.tokens))
		}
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

// ErrBadText matches the error of a text that the model cannot read, such as one that has no tokens.
var ErrBadText = errors.New("the text cannot be read")

type badText struct{ error }

func (b badText) Is(target error) bool { return target == ErrBadText }

func (b badText) Unwrap() error { return b.error }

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
	if m.judge != nil {
		return m.judged(ctx, text)
	}
	opts := &tokenize.Options{MaxTokens: limitsOf(ctx, r.limit).Tokens, Lowercase: m.lowers}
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

// firstOfPairs returns a text that is read once, however many pairs it begins.
func (m *Model) firstOfPairs(text string) *tokenize.First {
	switch {
	case !m.isMade():
	case m.judge != nil:
		text = m.judge.Shorten(text, m.roles[plain].limit)
	default:
		text = m.roles[plain].prompt + text
	}
	return &tokenize.First{Text: text}
}

func (m *Model) pair(ctx context.Context, first *tokenize.First, second string) (item, error) {
	limits := limitsOf(ctx, m.roles[plain].limit)
	if m.judge != nil {
		return m.judged(ctx, first.Text, m.judge.Cut(ctx, second, limits.SecondTokens))
	}
	opts := &tokenize.Options{MaxTokens: limits.Tokens, Lowercase: m.lowers}
	first.SecondTokens = limits.SecondTokens
	encoded, err := m.words.EncodeTwo(ctx, first, second, opts)
	return item{tokens: encoded.IDs, types: m.typesOf(encoded.Types), isCut: encoded.IsCut}, err
}

func (m *Model) judged(ctx context.Context, texts ...string) (item, error) {
	tokens, isCut, err := m.judge.Tokens(ctx, limitsOf(ctx, m.roles[plain].limit).Tokens, texts...)
	return item{tokens: tokens, isCut: isCut}, err
}

// typesOf returns a pair's types as the model takes them.
func (m *Model) typesOf(types []int) []int {
	if m.takesTypes && slices.Contains(types, 1) {
		return types
	}
	return nil
}
