package decoder

import "github.com/packmul/packmul/models/internal/prefix"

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
	// Scope is whose request it is, such as a user's name. A prompt reuses only what was read within its own scope.
	Scope string
}

// Sampling says how the next token is chosen. A Temperature of 0 takes the likeliest token, so the zero value does.
// For every other field, a zero switches its step off.
//
// The steps are those of transformers, in its order. RepetitionPenalty divides the positive logits of the tokens so
// far, the prompt's included, and multiplies the negative ones. Temperature divides all logits. Then only the TopK
// likeliest tokens stay, of those the fewest whose share reaches TopP, and of those the ones at least MinP times as
// likely as the first.
type Sampling struct {
	Temperature, TopP, MinP, RepetitionPenalty float32
	TopK                                       int
}

// A Message is one turn of a conversation. Its Role is usually "system", "user" or "assistant". Its Content is
// always plain text.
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
	// Text is what the step adds to the answer, in whole characters. What may begin a stop string comes with a
	// later token, or never.
	Text    string
	LogProb float32
	Result  *Result // on the last token, the whole answer; otherwise nil
}

// ErrTooLong means that a request can never fit the context, or the caches' budget.
var ErrTooLong = prefix.ErrTooLong
