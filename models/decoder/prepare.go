package decoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/generate"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/tokenize"
)

const (
	maxStops, maxStopBytes = 256, 1024
	// maxChatBytes bounds all the messages of a request.
	maxChatBytes = 16 << 20
)

func (r *Request) check() error {
	isBad := func(stop string) bool { return stop == "" || len(stop) > maxStopBytes }
	hasText, hasMessages, hasIDs := r.Prompt != "", len(r.Messages) > 0, len(r.PromptIDs) > 0
	switch {
	case r.MaxTokens < 0:
		return fmt.Errorf("the request's MaxTokens is %d; 0 goes on until the text or the context ends", r.MaxTokens)
	case len(r.Stop) > maxStops || slices.ContainsFunc(r.Stop, isBad):
		return fmt.Errorf("a request may have up to %d stop strings, each of 1 to %d bytes", maxStops, maxStopBytes)
	case hasText && hasMessages || hasIDs && (hasText || hasMessages):
		return errors.New("a request takes only one of Prompt, Messages and PromptIDs")
	}
	return nil
}

// prepare checks a request, and gives it its tokens and the model's defaults.
func (m *Model) prepare(ctx context.Context, r Request) (g generate.Request, err error) {
	settings, err := m.samplingOf(r)
	if err := cmp.Or(r.check(), err); err != nil {
		return g, err
	}
	g = generate.Request{Scope: r.Scope, MaxTokens: r.MaxTokens, MayGuess: !r.NoSpeculation}
	g.Prompt, err = m.promptOf(ctx, r)
	if err != nil {
		return g, err
	}
	prompt := g.Prompt.IDs
	g.Sampler = sample.New(settings, cmp.Or(r.Seed, rand.Uint64()), len(prompt))
	g.Writer = chat.NewWriter(m.words, slices.Clone(r.Stop))
	if len(r.Messages) == 0 && !slices.Equal(prompt, []int{m.defaults.Begin}) {
		g.Writer.FollowPrompt(prompt[len(prompt)-1])
	}
	if !r.IgnoreEnd {
		g.Ends = m.defaults.Ends
	}
	return g, nil
}

func (m *Model) samplingOf(r Request) (sample.Settings, error) {
	if r.Sampling == nil {
		return m.defaults.Sampling, cmp.Or(m.defaults.Refusal, m.defaults.Sampling.Check())
	}
	settings := sample.Settings(*r.Sampling)
	return settings, settings.Check()
}

// promptOf returns at least one token.
func (m *Model) promptOf(ctx context.Context, r Request) (prompt chat.Prompt, err error) {
	limit := m.runner.Budget.Context + 1 // enough to see that it is too long
	switch {
	case len(r.PromptIDs) > 0:
		prompt.IDs = slices.Clone(r.PromptIDs[:min(len(r.PromptIDs), limit)])
	case len(r.Messages) > 0:
		prompt, err = m.chatPrompt(ctx, r, limit)
	default:
		var encoded tokenize.Encoded
		encoded, err = m.words.EncodeOne(ctx, r.Prompt, &tokenize.Options{MaxTokens: limit})
		prompt.IDs = encoded.IDs
	}
	if err == nil && len(prompt.IDs) == 0 {
		if m.defaults.Begin < 0 {
			return prompt, errors.New("the prompt is empty, and the model has no token to begin a text with")
		}
		prompt.IDs = []int{m.defaults.Begin}
	}
	prompt.Settled = cmp.Or(prompt.Settled, len(prompt.IDs))
	return prompt, err
}

var plainRole = regexp.MustCompile(`^[\w-]{1,64}$`)

func (m *Model) chatPrompt(ctx context.Context, r Request, limit int) (chat.Prompt, error) {
	var conversation chat.Conversation
	bytes := 0
	for i, message := range r.Messages {
		if !plainRole.MatchString(message.Role) {
			return chat.Prompt{}, fmt.Errorf(
				`the role of message %d is %.40q, and it must be a word such as "system", "user" or "assistant"`,
				i, message.Role)
		}
		bytes += len(message.Role) + len(message.Content)
		if bytes > maxChatBytes || i >= limit {
			return chat.Prompt{},
				fmt.Errorf("%w: its messages are past the limit of %d bytes, or do not fit the context of %d tokens",
					ErrTooLong, maxChatBytes, limit-1)
		}
		conversation.Messages = append(conversation.Messages, chat.Message(message))
	}
	return m.template.Prompt(ctx, conversation, limit)
}
