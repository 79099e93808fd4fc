package server

import (
	"crypto/rand"
	"strings"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/tokenizer"
)

// A response is a whole answer, or one event of a stream.
type response struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type usage struct {
	Prompt     int            `json:"prompt_tokens"`
	Completion int            `json:"completion_tokens"`
	Total      int            `json:"total_tokens"`
	Details    *promptDetails `json:"prompt_tokens_details,omitempty"`
}

type promptDetails struct {
	Cached int `json:"cached_tokens"`
}

type choice struct {
	Index        int       `json:"index"`
	Text         *string   `json:"text,omitempty"`
	Message      *message  `json:"message,omitempty"`
	Delta        *message  `json:"delta,omitempty"`
	LogProbs     *logProbs `json:"logprobs"`
	FinishReason *string   `json:"finish_reason"`
}

type message struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	SchemaError string `json:"schema_error,omitempty"`
}

// logProbs has Content for a chat, and the rest for a completion.
type logProbs struct {
	Content []logProb `json:"content,omitzero"`

	Tokens      []string             `json:"tokens,omitzero"`
	OfTokens    []*float32           `json:"token_logprobs,omitzero"`
	Top         []map[string]float32 `json:"top_logprobs,omitzero"`
	TextOffsets []int                `json:"text_offset,omitzero"`
}

type logProb struct {
	Token   string    `json:"token"`
	LogProb float32   `json:"logprob"`
	Bytes   []int     `json:"bytes"`
	Top     []logProb `json:"top_logprobs,omitzero"`
}

func finishReason(r *decoder.Result) string {
	switch {
	case r.Ending == decoder.TokenLimit || r.Ending == decoder.ContextFull:
		return "length"
	case len(r.ToolCalls) > 0:
		return "tool_calls"
	}
	return "stop"
}

// A choiceForm writes chat completions, and plain ones.
type choiceForm struct {
	*exchange
	generation
	choices choiceWriter
	head    response
	tokens  []decoder.Token // that have not been sent
}

// A choiceWriter is what the two do differently.
type choiceWriter interface {
	object(isEvent bool) string
	choiceOf(tokens []decoder.Token, f *choiceForm) choice
}

func newChoiceForm(x *exchange, g generation, choices choiceWriter, idStart string) *choiceForm {
	head := response{ID: idStart + rand.Text(), Created: x.started.Unix(), Model: x.model.name}
	head.Object = choices.object(g.streams)
	f := &choiceForm{exchange: x, generation: g, choices: choices, head: head}
	x.form = f
	return f
}

func (f *choiceForm) add(token decoder.Token) error {
	f.tokens = append(f.tokens, token)
	if !f.streams && token.Result == nil {
		return nil
	}
	defer func() { f.tokens = f.tokens[:0] }()
	return f.write(f.tokens, token.Result)
}

// write takes the result with the last tokens, and otherwise nil.
func (f *choiceForm) write(tokens []decoder.Token, result *decoder.Result) error {
	whole := f.head
	whole.Choices = []choice{f.choices.choiceOf(tokens, f)}
	if result != nil {
		whole.Choices[0].FinishReason = new(finishReason(result))
	}
	if !f.streams {
		whole.Usage = &f.usage
		return f.reply(whole)
	}
	err := f.send("", whole)
	if err == nil && result != nil && f.streamsUsage {
		whole.Choices, whole.Usage = []choice{}, &f.usage
		err = f.send("", whole)
	}
	if err == nil && result != nil {
		err = f.writeBytes([]byte("data: [DONE]\n\n"))
	}
	return err
}

func (f *choiceForm) sendFailure(told *failure) { _ = f.send("", told) } // there is nobody to tell of an error

type chatChoices struct{ hasBegun bool }

func (*chatChoices) object(isEvent bool) string {
	if isEvent {
		return "chat.completion.chunk"
	}
	return "chat.completion"
}

func (f *chatChoices) choiceOf(tokens []decoder.Token, r *choiceForm) (c choice) {
	var text, reasoning strings.Builder
	for _, token := range tokens {
		text.WriteString(token.Text)
		reasoning.WriteString(token.Reasoning)
	}
	m := &message{Content: new(text.String()), Reasoning: reasoning.String()}
	if !f.hasBegun {
		m.Role = "assistant"
		f.hasBegun = true
	}
	if result := tokens[len(tokens)-1].Result; result != nil && len(result.ToolCalls) > 0 {
		m.Content = orNull(*m.Content)
		m.ToolCalls = callsOf(result, r.streams)
	}
	if r.streams {
		c.Delta = m
	} else {
		c.Message = m
	}
	if r.wantsLogProbs {
		c.LogProbs = &logProbs{Content: logProbsOf(tokens, r.model.decoder.Tokenizer())}
	}
	return c
}

func callsOf(result *decoder.Result, areEvents bool) (calls []toolCall) {
	for i, own := range result.ToolCalls {
		call := toolCall{ID: own.ID, Type: "function"}
		call.Function.Name = own.Name
		call.Function.Arguments = string(own.Arguments)
		call.SchemaError = schemaErrorOf(own)
		if areEvents {
			call.Index = new(i)
		}
		calls = append(calls, call)
	}
	return calls
}

// isSilentEnd reports whether a token is a special one that ends the answer. OpenAI gives it no log-probability.
func isSilentEnd(token decoder.Token, words *tokenizer.Tokenizer) bool {
	return token.Result != nil && token.Result.Ending == decoder.EndToken && words.IsSpecial(token.ID)
}

func logProbsOf(tokens []decoder.Token, words *tokenizer.Tokenizer) []logProb {
	describe := func(id int, value float32) logProb {
		text := words.Bytes(id)
		p := logProb{Token: strings.ToValidUTF8(string(text), "\ufffd"), LogProb: value, Bytes: []int{}}
		for _, b := range text {
			p.Bytes = append(p.Bytes, int(b))
		}
		return p
	}
	all := []logProb{}
	for _, token := range tokens {
		if isSilentEnd(token, words) {
			continue
		}
		own := describe(token.ID, token.LogProb)
		own.Top = []logProb{}
		for _, candidate := range token.TopLogProbs() {
			own.Top = append(own.Top, describe(candidate.ID, candidate.LogProb))
		}
		all = append(all, own)
	}
	return all
}

func schemaErrorOf(call decoder.ToolCall) string {
	if call.Err == nil {
		return ""
	}
	return call.Err.Error()
}
