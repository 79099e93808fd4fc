package decoder

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/generate"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// Score returns the log-probability of each token of each continuation of r's prompt, which is read once.
// They are those that Generate would report. No end token is added, and r's settings for an answer play no part.
func (m *Model) Score(ctx context.Context, r Request, continuations []string) ([][]float32, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	requests, err := m.prepareScores(ctx, r, continuations)
	if err != nil {
		return nil, err
	}
	scores := make([][]float32, len(requests))
	answers := make([]*generate.Answer, len(requests))
	hasReadPrompt := false
	for i, request := range requests {
		if len(request.Given) == 0 {
			continue
		}
		answers[i], err = m.runner.Start(ctx, request)
		if err != nil {
			return nil, wrap(ctx, fmt.Errorf("continuation %d: %w", i, err))
		}
		if !hasReadPrompt {
			_, _, _ = answers[i].Await(ctx, 0) // any error comes again below
			hasReadPrompt = true
		}
	}
	for i, answer := range answers {
		for place := range requests[i].Given {
			step, _, err := answer.Await(ctx, place)
			if err != nil {
				return nil, wrap(ctx, err)
			}
			scores[i] = append(scores[i], step.LogProb)
		}
	}
	return scores, nil
}

// ScorePrompt returns the result that a model would have if it had written a request's prompt after its first token.
// So IDs are the prompt's other tokens, with their LogProbs and any TopLogProbs. It has no Text.
func (m *Model) ScorePrompt(ctx context.Context, r Request) (Result, error) {
	ids, err := m.PromptIDs(ctx, r, m.Info().Context+1)
	if err != nil {
		return Result{}, err
	}
	_, err = m.runner.Budget.Limit(len(ids), 1)
	if err := cmp.Or(err, r.check(), m.weights.CheckTokens(ids, nil)); err != nil {
		return Result{}, wrap(ctx, badRequest{err})
	}
	if len(ids) == 1 {
		return Result{PromptIDs: ids, Ending: TokenLimit}, nil
	}
	started, err := m.runner.Start(ctx, generate.Request{
		Prompt: chat.Prompt{IDs: ids[:1], Settled: 1}, Scope: r.Scope,
		Given: ids[1:], MaxTokens: len(ids) - 1, Top: r.TopLogProbs,
	})
	if err != nil {
		return Result{}, wrap(ctx, err)
	}
	return (&answer{Answer: started, prompt: ids[:1]}).whole(ctx)
}

func (m *Model) prepareScores(ctx context.Context, r Request, continuations []string) ([]generate.Request, error) {
	if err := m.enter(ctx); err != nil {
		return nil, err
	}
	defer m.calls.Leave()
	prompt, err := m.promptOf(ctx, r, budget.New(ctx))
	if err != nil {
		return nil, wrap(ctx, err)
	}
	requests := make([]generate.Request, len(continuations))
	for i, text := range continuations {
		given, err := m.tokensAfter(ctx, text, len(r.Messages) == 0 || r.Continue)
		if err == nil {
			err = m.weights.CheckTokens(given, nil)
		}
		if err != nil {
			return nil, wrap(ctx, fmt.Errorf("continuation %d: %w", i, err))
		}
		requests[i] = generate.Request{Prompt: prompt, Scope: r.Scope, MaxTokens: len(given), Given: given}
	}
	return requests, nil
}

// tokensAfter encodes a continuation. Where it follows other text, it gets no space of the kind that SentencePiece
// puts at the start of a text.
func (m *Model) tokensAfter(ctx context.Context, text string, followsText bool) ([]int, error) {
	opts := &tokenize.Options{Bare: true, SpecialAsText: true, MaxTokens: m.runner.Budget.Context + 2}
	alone, err := m.words.EncodeOne(ctx, text, opts)
	if err != nil || !followsText || len(alone.IDs) == 0 {
		return alone.IDs, err
	}
	const lead = "\n"
	before, _ := m.words.EncodeOne(ctx, lead, opts) // it can fail only as the next does
	together, err := m.words.EncodeOne(ctx, lead+text, opts)
	shared := min(len(before.IDs), len(together.IDs))
	if err != nil || together.IsCut || !slices.Equal(together.IDs[:shared], before.IDs) {
		return alone.IDs, err
	}
	return together.IDs[shared:], nil
}
