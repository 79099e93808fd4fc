package decoder

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/generate"
)

// Generate returns a whole answer. If ctx ends first, it returns ctx's error and the tokens so far.
func (m *Model) Generate(ctx context.Context, r Request) (Result, error) {
	a, err := m.start(ctx, r)
	if err != nil {
		return Result{}, err
	}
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
	return fmt.Errorf("decoder: %w", err)
}

// An answer is a request that has started.
type answer struct {
	*generate.Answer
	prompt []int
}

func (m *Model) start(ctx context.Context, r Request) (*answer, error) {
	if !m.isMade() {
		return nil, errNotMade
	}
	if ctx.Err() != nil || !m.calls.Enter() {
		return nil, wrap(ctx, generate.ErrClosed)
	}
	defer m.calls.Leave()
	checked, err := m.prepare(ctx, r)
	if err != nil {
		return nil, wrap(ctx, err)
	}
	started, err := m.runner.Start(ctx, checked)
	if err != nil {
		return nil, wrap(ctx, err)
	}
	return &answer{started, checked.Prompt.IDs}, nil
}

func (a *answer) await(ctx context.Context, place int) (Token, error) {
	step, isLast, err := a.Await(ctx, place)
	if err != nil {
		return Token{}, wrap(ctx, err)
	}
	token := Token{ID: step.ID, Text: step.Text, LogProb: step.LogProb}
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
	var text strings.Builder
	for _, step := range p.Steps {
		text.WriteString(step.Text)
		r.IDs = append(r.IDs, step.ID)
		r.LogProbs = append(r.LogProbs, step.LogProb)
	}
	r.Text = text.String()
	return r
}
