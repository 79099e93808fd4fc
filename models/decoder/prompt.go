package decoder

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// These bound what a request gives a chat template.
const maxChatBytes, maxTools = 16 << 20, 128

// PromptIDs returns the tokens of a request's prompt, as Generate would read them, up to so many.
// They need not fit the context.
func (m *Model) PromptIDs(ctx context.Context, r Request, limit int) ([]int, error) {
	if err := m.enter(ctx); err != nil {
		return nil, err
	}
	defer m.calls.Leave()
	prompt, err := m.promptUpTo(ctx, r, max(limit, 1), budget.New(ctx))
	if err != nil {
		return nil, wrap(ctx, badRequest{err})
	}
	return prompt.IDs, nil
}

// promptOf returns at least one token, and enough to see if there are too many.
func (m *Model) promptOf(ctx context.Context, r Request, work *budget.Budget) (chat.Prompt, error) {
	return m.promptUpTo(ctx, r, m.runner.Budget.Context+1, work)
}

func (m *Model) promptUpTo(ctx context.Context, r Request, limit int, work *budget.Budget) (prompt chat.Prompt,
	err error) {
	hasText, hasMessages, hasIDs := r.Prompt != "", len(r.Messages) > 0, len(r.PromptIDs) > 0
	switch {
	case hasText && hasMessages || hasIDs && (hasText || hasMessages):
		err = errors.New("a request takes only one of Prompt, Messages and PromptIDs")
	case hasMessages:
		prompt, err = m.chatPrompt(ctx, r, limit, work)
	case len(r.Tools) > 0 || len(r.Variables) > 0 || r.Continue:
		err = errors.New("a request with Tools, Variables or Continue needs Messages")
	case hasIDs:
		prompt.IDs = slices.Clone(r.PromptIDs[:min(len(r.PromptIDs), limit)])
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

func (m *Model) chatPrompt(ctx context.Context, r Request, limit int, work *budget.Budget) (p chat.Prompt, err error) {
	if len(r.Tools) > maxTools {
		return p, fmt.Errorf("a request may have up to %d tools", maxTools)
	}
	c := chat.Conversation{Continues: r.Continue, Variables: map[string]json.RawMessage{}}
	size := 0
	for _, message := range r.Messages[:min(len(r.Messages), limit)] {
		own := chat.Message{
			Role: message.Role, Content: message.Content, Reasoning: message.Reasoning, CallID: message.ToolCallID,
			Name: message.Name,
		}
		for _, call := range message.ToolCalls {
			own.Calls = append(own.Calls, chat.Call(call))
			size += len(call.ID) + len(call.Name) + len(call.Arguments) + 1
		}
		c.Messages = append(c.Messages, own)
		size += len(own.Role) + len(own.Content) + len(own.Reasoning) + len(own.CallID) + len(own.Name)
	}
	for _, tool := range r.Tools {
		c.Tools = append(c.Tools, chat.Tool(tool))
		size += len(tool.Description) + len(tool.Parameters)
	}
	for name, value := range r.Variables {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false) // which would take six times the bytes
		if err := encoder.Encode(value); err != nil {
			return p, fmt.Errorf("the variable %.40q cannot be given to a template: %w", name, err)
		}
		c.Variables[name] = text.Bytes()
		size += text.Len()
	}
	if size > maxChatBytes || len(r.Messages) > limit {
		return p, fmt.Errorf("%w: its messages are past the limit of %d bytes, or do not fit the context of %d tokens",
			ErrTooLong, maxChatBytes, limit-1)
	}
	return m.template.Prompt(ctx, c, limit, work)
}
