package decoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/packmul/packmul/models/tokenizer"
)

// A Request is a text to continue, or a conversation to answer.
type Request struct {
	// Prompt may have special tokens in it. For what users type, use Messages.
	Prompt    string
	Messages  []Message // in place of Prompt: they go through the model's chat template
	PromptIDs []int     // in place of Prompt: its tokens

	MaxTokens int       // 0: until the text or the context ends
	Sampling  *Sampling // nil: the folder's generation_config.json
	Seed      uint64    // 0: a new one each time
	// Stop ends the answer before the first of these strings that it would have.
	Stop []string
	// IgnoreEnd goes on past the tokens that end a text.
	IgnoreEnd bool
	// NoSpeculation guesses no tokens for this request, which shows what guessing gains.
	NoSpeculation bool
}

// A Message is one turn of a conversation. Its Role is usually "system", "user" or "assistant". Its Content is always plain text.
type Message struct{ Role, Content string }

// A Result is a whole answer.
type Result struct {
	Text      string    // with no special token and no stop string
	IDs       []int     // the generated tokens, with the end token if there was one
	LogProbs  []float32 // of each, by the model, before any Sampling
	Ending    Ending
	PromptIDs []int
	Reused    int // the prompt's tokens that came from the cache
	// Guessed counts the tokens that speculation tried, and Accepted those that were right. Each of those saved a pass.
	Guessed, Accepted int
}

// Ending is why an answer ended.
type Ending string

// The endings.
const (
	EndToken    Ending = "end token"
	StopString  Ending = "stop string"
	TokenLimit  Ending = "token limit"
	ContextFull Ending = "context full"
)

// A Token is one step of an answer.
type Token struct {
	ID int
	// Text is what the step adds to the answer, in whole characters. What may begin a stop string comes with a later token, or never.
	Text    string
	LogProb float32
	Result  *Result // on the last token, the whole answer; otherwise nil
}

// ErrTooLong means that a request can never fit the context, or the caches' budget.
var ErrTooLong = errors.New("the request is too long")

const maxStops, maxStopBytes = 256, 1024

// Generate returns a whole answer. If ctx ends first, it returns ctx's error and the tokens so far.
func (m *Model) Generate(ctx context.Context, r Request) (Result, error) {
	j, err := m.start(ctx, r)
	if err != nil {
		return Result{}, err
	}
	select {
	case <-j.done:
	case <-ctx.Done():
	}
	return j.outcome(ctx.Err())
}

// Stream yields an answer's tokens as they come, or ends with an error. Each range over it is a new request.
// Tokens wait for a slow reader, and leaving the loop ends the request.
func (m *Model) Stream(ctx context.Context, r Request) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		j, err := m.start(ctx, r)
		for read := 0; err == nil; read++ {
			var token Token
			token, err = j.await(ctx, read)
			if err == nil && (!yield(token, nil) || token.Result != nil) {
				return
			}
		}
		yield(Token{}, err)
	}
}

func (m *Model) start(ctx context.Context, r Request) (*job, error) {
	if !m.isMade() {
		return nil, errNotMade
	}
	if !m.calls.Enter() {
		return nil, errClosed
	}
	defer m.calls.Leave()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	j, err := m.newJob(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	m.scheduler.submit(j)
	return j, nil
}

func (m *Model) newJob(ctx context.Context, r Request) (*job, error) {
	switch {
	case r.MaxTokens < 0:
		return nil, fmt.Errorf("the request's MaxTokens is %d; 0 goes on until the text or the context ends", r.MaxTokens)
	case len(r.Stop) > maxStops || slices.ContainsFunc(r.Stop, func(stop string) bool { return stop == "" || len(stop) > maxStopBytes }):
		return nil, fmt.Errorf("a request may have up to %d stop strings, each of 1 to %d bytes", maxStops, maxStopBytes)
	case r.Sampling == nil && m.defaults.refusal != nil:
		return nil, m.defaults.refusal
	}
	sampling := *cmp.Or(r.Sampling, &m.defaults.sampling)
	if err := sampling.check(); err != nil {
		return nil, err
	}
	prompt, err := m.promptOf(ctx, r)
	if err != nil {
		return nil, err
	}
	most, err := m.scheduler.budget.mostTokens(len(prompt), r.MaxTokens)
	if err != nil {
		return nil, err
	}
	if err := m.weights.CheckTokens(prompt, nil); err != nil {
		return nil, fmt.Errorf("the prompt cannot be read: %w", err)
	}
	j := &job{
		ctx: ctx, text: text{tokens: prompt}, promptLength: len(prompt), maxTokens: r.MaxTokens, mostTokens: most, mayGuess: !r.NoSpeculation,
		sampler: newSampler(sampling, cmp.Or(r.Seed, rand.Uint64())), writer: writer{words: m.tokenizer, stream: m.tokenizer.NewStream(), stops: slices.Clone(r.Stop)},
		answer: answer{result: Result{PromptIDs: slices.Clone(prompt)}, grew: make(chan struct{}, 1), done: make(chan struct{})},
	}
	if !r.IgnoreEnd {
		j.ends = m.defaults.ends
	}
	if len(r.Messages) == 0 && !slices.Equal(prompt, []int{m.defaults.begin}) {
		j.writer.followPrompt(prompt[len(prompt)-1])
	}
	return j, nil
}

func (m *Model) promptOf(ctx context.Context, r Request) (prompt []int, err error) {
	limit := m.scheduler.budget.context + 1 // enough to see that it is too long
	switch hasText, hasMessages, hasIDs := r.Prompt != "", len(r.Messages) > 0, len(r.PromptIDs) > 0; {
	case hasText && hasMessages || hasIDs && (hasText || hasMessages):
		return nil, errors.New("a request takes only one of Prompt, Messages and PromptIDs")
	case hasIDs:
		prompt = slices.Clone(r.PromptIDs[:min(len(r.PromptIDs), limit)])
	case hasMessages:
		prompt, err = m.chatPrompt(ctx, r.Messages, limit)
	default:
		prompt, err = m.tokenizer.Encode(r.Prompt, &tokenizer.Options{MaxTokens: limit})
	}
	switch {
	case err != nil || len(prompt) > 0:
		return prompt, err
	case m.defaults.begin < 0:
		return nil, errors.New("the prompt is empty, and the model has no token to begin a text with")
	}
	return []int{m.defaults.begin}, nil
}
