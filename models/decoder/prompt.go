package decoder

import (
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

// promptOf returns at least one token.
func (m *Model) promptOf(ctx context.Context, r Request, work *budget.Budget) (prompt chat.Prompt, err error) {
	limit := m.runner.Budget.Context + 1 // enough to see that it is too long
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
	bytes := 0
	for _, message := range r.Messages[:min(len(r.Messages), limit)] {
		own := chat.Message{
			Role: message.Role, Content: message.Content, Reasoning: message.Reasoning, CallID: message.ToolCallID,
		}
		for _, call := range message.ToolCalls {
			own.Calls = append(own.Calls, chat.Call(call))
			bytes += len(call.ID) + len(call.Name) + len(call.Arguments) + 1
		}
		c.Messages = append(c.Messages, own)
		bytes += len(own.Role) + len(own.Content) + len(own.Reasoning) + len(own.CallID)
	}
	for _, tool := range r.Tools {
		c.Tools = append(c.Tools, chat.Tool(tool))
		bytes += len(tool.Description) + len(tool.Parameters)
	}
	for name, value := range r.Variables {
		c.Variables[name], err = json.Marshal(value)
		if err != nil {
			return p, fmt.Errorf("the variable %.40q cannot be given to a template: %w", name, err)
		}
		bytes += len(c.Variables[name])
	}
	if bytes > maxChatBytes || len(r.Messages) > limit {
		return p, fmt.Errorf("%w: its messages are past the limit of %d bytes, or do not fit the context of %d tokens",
			ErrTooLong, maxChatBytes, limit-1)
	}
	return m.template.Prompt(ctx, c, limit, work)
}
