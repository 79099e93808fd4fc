package server

import (
	"strings"
	"unicode/utf8"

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
	OfTokens    []float32            `json:"token_logprobs,omitzero"`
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

// A form is how one endpoint writes tokens.
type form interface {
	object(isEvent bool) string
	choiceOf(tokens []decoder.Token, r *responder) choice
}

type chatForm struct{ hasBegun bool }

func (*chatForm) object(isEvent bool) string {
	if isEvent {
		return "chat.completion.chunk"
	}
	return "chat.completion"
}

func (f *chatForm) choiceOf(tokens []decoder.Token, r *responder) (c choice) {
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
		if own.Err != nil {
			call.SchemaError = own.Err.Error()
		}
		if areEvents {
			call.Index = new(i)
		}
		calls = append(calls, call)
	}
	return calls
}

// logProbsOf leaves out a special token that ends the answer, as OpenAI does.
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
		if token.Result != nil && token.Result.Ending == decoder.EndToken && words.IsSpecial(token.ID) {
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

type completionForm struct{ characters int }

func (*completionForm) object(bool) string { return "text_completion" }

func (f *completionForm) choiceOf(tokens []decoder.Token, r *responder) choice {
	var text strings.Builder
	var offsets []int
	for _, token := range tokens {
		text.WriteString(token.Text)
		offsets = append(offsets, f.characters)
		f.characters += utf8.RuneCountInString(token.Text)
	}
	c := choice{Text: new(text.String())}
	if !r.wantsLogProbs {
		return c
	}
	c.LogProbs = &logProbs{}
	for i, own := range logProbsOf(tokens, r.model.decoder.Tokenizer()) {
		top := map[string]float32{own.Token: own.LogProb}
		for _, other := range own.Top {
			if _, isListed := top[other.Token]; !isListed {
				top[other.Token] = other.LogProb
			}
		}
		c.LogProbs.Tokens = append(c.LogProbs.Tokens, own.Token)
		c.LogProbs.OfTokens = append(c.LogProbs.OfTokens, own.LogProb)
		c.LogProbs.Top = append(c.LogProbs.Top, top)
		c.LogProbs.TextOffsets = append(c.LogProbs.TextOffsets, offsets[i])
	}
	return c
}
