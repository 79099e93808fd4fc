package decoder

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/generate"
	"github.com/packmul/packmul/models/internal/grammar"
)

// Generate returns a whole answer. If ctx ends first, it returns ctx's error and the tokens so far.
func (m *Model) Generate(ctx context.Context, r Request) (Result, error) {
	a, err := m.start(ctx, r)
	if err != nil {
		return Result{}, err
	}
	return a.whole(ctx)
}

func (a *answer) whole(ctx context.Context) (Result, error) {
	select {
	case <-a.Done():
	case <-ctx.Done():
	}
	progress := a.Progress()
	if progress.Ending != "" {
		return a.result(progress), nil
	}
	return a.result(progress), wrap(ctx, progress.Err)
}

// Stream yields an answer's tokens as they come, or ends with an error. Each range over it is a new request.
// Tokens wait for a slow reader, and leaving the loop ends the request.
func (m *Model) Stream(ctx context.Context, r Request) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		a, err := m.start(ctx, r)
		for place := 0; err == nil; place++ {
			var token Token
			token, err = a.await(ctx, place)
			if err == nil && (!yield(token, nil) || token.Result != nil) {
				return
			}
		}
		yield(Token{}, err)
	}
}

// wrap returns a failed call's error, which is the context's own if that has ended.
func wrap(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, grammar.ErrTooManyWays) {
		err = badRequest{err}
	}
	return fmt.Errorf("decoder: %w", err)
}

// An answer is a request that has started.
type answer struct {
	*generate.Answer
	prompt []int
	writer *chat.Writer // is the runner's until the answer has ended
}

// enter admits a call. Unless there is an error, the caller must leave m.calls.
func (m *Model) enter(ctx context.Context) error {
	if !m.isMade() {
		return errNotMade
	}
	if ctx.Err() != nil || !m.calls.Enter() {
		return wrap(ctx, generate.ErrClosed)
	}
	return nil
}

func (m *Model) start(ctx context.Context, r Request) (*answer, error) {
	if err := m.enter(ctx); err != nil {
		return nil, err
	}
	defer m.calls.Leave()
	checked, err := m.prepare(ctx, r)
	if err != nil {
		return nil, wrap(ctx, badRequest{err})
	}
	started, err := m.runner.Start(ctx, checked)
	if err != nil && !errors.Is(err, generate.ErrClosed) {
		err = badRequest{err}
	}
	if err != nil {
		return nil, wrap(ctx, err)
	}
	return &answer{started, checked.Prompt.IDs, checked.Writer}, nil
}

func (a *answer) await(ctx context.Context, place int) (Token, error) {
	step, isLast, err := a.Await(ctx, place)
	if err != nil {
		return Token{}, wrap(ctx, err)
	}
	token := Token{ID: step.ID, Text: step.Text, Reasoning: step.Reasoning, LogProb: step.LogProb}
	if step.Top != nil {
		token.top = new(candidatesOf(step))
	}
	if isLast {
		token.Result = new(a.result(a.Progress()))
	}
	return token, nil
}

func (a *answer) result(p generate.Progress) Result {
	r := Result{
		Ending: Ending(p.Ending), PromptIDs: slices.Clone(a.prompt),
		Reused: p.Reused, Guessed: p.Guessed, Accepted: p.Accepted,
	}
	var text, reasoning strings.Builder
	for _, step := range p.Steps {
		text.WriteString(step.Text)
		r.IDs = append(r.IDs, step.ID)
		r.LogProbs = append(r.LogProbs, step.LogProb)
		reasoning.WriteString(step.Reasoning)
		if step.Top != nil {
			r.TopLogProbs = append(r.TopLogProbs, candidatesOf(step))
		}
	}
	r.Text = text.String()
	r.Reasoning = reasoning.String()
	if p.Ending == "" || a.writer == nil {
		return r
	}
	for i, call := range a.writer.Calls() {
		call.ID = chat.IDOf(fmt.Append(nil, r.PromptIDs, r.IDs, i)) // so that an answer is the same every time
		r.ToolCalls = append(r.ToolCalls, ToolCall(call))
	}
	return r
}

func candidatesOf(step generate.Step) (all []Candidate) {
	for _, c := range step.Top {
		all = append(all, Candidate(c))
	}
	return all
}
