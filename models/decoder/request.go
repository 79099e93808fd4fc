package decoder

import (
	"encoding/json"
	"errors"

	"github.com/packmul/packmul/models/internal/prefix"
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
	// Scope is whose request it is, such as a user's name. A prompt reuses only what was read within its own scope,
	// and scopes take turns when the model is busy.
	Scope string

	Choices []string        // the answer is exactly one of these
	Schema  json.RawMessage // the answer is JSON that this JSON Schema accepts
	Tools   []Tool          // offered through the chat template; calls come back in Result.ToolCalls
	// MustCall makes the answer calls of tools, with no text. OneCall allows only one.
	MustCall, OneCall bool

	Variables map[string]any // for the chat template, such as enable_thinking
	Continue  bool           // the last message is the start of the answer

	LogitBias   map[int]float32 // added to some tokens' logits; -Inf bans one
	TopLogProbs int             // so many likeliest tokens are reported at each step
}

// Sampling says how the next token is chosen. A Temperature of 0 takes the likeliest token, so the zero value does.
// For every other field, a zero switches its step off.
//
// The steps are those of transformers, in its order. RepetitionPenalty divides the positive logits of the tokens so
// far, the prompt's included, and multiplies the negative ones. Temperature divides all logits. Then only the TopK
// likeliest tokens stay, of those the fewest whose share reaches TopP, and of those the ones at least MinP times as
// likely as the first.
//
// Before Temperature, a token that the answer has already loses PresencePenalty, and FrequencyPenalty for each time.
type Sampling struct {
	Temperature, TopP, MinP, RepetitionPenalty float32
	TopK                                       int
	PresencePenalty, FrequencyPenalty          float32
}

// A Message is one turn of a conversation. Its Role is usually "system", "user" or "assistant". Its Content is
// always plain text.
type Message struct {
	Role, Content string
	// Reasoning and ToolCalls are those of an earlier answer.
	Reasoning string
	ToolCalls []ToolCall
	// ToolCallID says whose result a message with the role "tool" has.
	ToolCallID string
	// Name is the speaker's, which only some chat templates write.
	Name string
}

// A Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	Parameters        json.RawMessage // the JSON Schema of its arguments, which are an object; nil: it takes none
	// Strict refuses a schema with a keyword to which a call cannot be held as it is written, such as uniqueItems.
	// Otherwise the finished call is checked against that keyword, and ToolCall.Err has the result.
	Strict bool
}

// A ToolCall is a call that the model wants made.
type ToolCall struct {
	ID, Name  string
	Arguments json.RawMessage
	// Err says why the Arguments do not fit the tool's whole schema, or is nil. It is always nil for a Strict tool.
	// Give it to the model as the call's result, and the model can try again.
	Err error `json:"-"`
}

// A Candidate is one of the likeliest tokens at a step.
type Candidate struct {
	ID      int
	LogProb float32
}

// A Result is a whole answer.
type Result struct {
	Text        string // with no special token and no stop string
	Reasoning   string // what the model wrote to itself before the text
	ToolCalls   []ToolCall
	IDs         []int         // the generated tokens, with the end token if there was one
	LogProbs    []float32     // of each, by the model, before any Sampling
	TopLogProbs [][]Candidate // at each step, from the likeliest, if the request asked for them
	Ending      Ending
	PromptIDs   []int
	Reused      int // the prompt's tokens that came from the cache
	// Guessed counts the tokens that speculation tried, and Accepted those that were right. Each of those saved a pass.
	Guessed, Accepted int
}

// Message returns the answer as the next turn of its conversation.
func (r *Result) Message() Message {
	return Message{Role: "assistant", Content: r.Text, Reasoning: r.Reasoning, ToolCalls: r.ToolCalls}
}

// Ending is why an answer ended. Under Choices or a Schema, the answer is whole only at EndToken.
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
	// Text is what the step adds to the answer, in whole characters. What may begin a stop string comes with a
	// later token, or never.
	Text      string
	Reasoning string // what the step adds to that instead
	LogProb   float32
	Result    *Result // on the last token, the whole answer; otherwise nil

	top *[]Candidate // a slice would keep tokens from being compared
}

// TopLogProbs returns the likeliest tokens at this step, if the request asked for them.
func (t Token) TopLogProbs() []Candidate {
	if t.top == nil {
		return nil
	}
	return *t.top
}

// ErrBadRequest matches the error of a request that was refused for what it asks, and so would be again.
var ErrBadRequest = errors.New("the request cannot be followed")

type badRequest struct{ error }

func (b badRequest) Unwrap() []error { return []error{b.error, ErrBadRequest} }

// ErrTooLong means that a request can never fit the context, or the caches' budget.
var ErrTooLong = prefix.ErrTooLong
