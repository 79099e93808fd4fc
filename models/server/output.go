package server

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/packmul/packmul/models/decoder"
)

// An outcome is the Responses API's object for a response.
type outcome struct {
	ID         string          `json:"id"`
	Object     string          `json:"object"`
	Created    int64           `json:"created_at"`
	Model      string          `json:"model"`
	Status     string          `json:"status"`
	Output     []outputItem    `json:"output"`
	Usage      *outcomeUsage   `json:"usage"`
	Error      *outcomeError   `json:"error"`
	Incomplete *incompleteness `json:"incomplete_details"`
	IsStored   bool            `json:"store"`

	// These are the request's own.
	Instructions json.RawMessage `json:"instructions"`
	Metadata     json.RawMessage `json:"metadata"`
	MaxTokens    json.RawMessage `json:"max_output_tokens"`
	Temperature  json.RawMessage `json:"temperature"`
	TopP         json.RawMessage `json:"top_p"`
	Text         json.RawMessage `json:"text,omitempty"`
	Tools        json.RawMessage `json:"tools"`
	ToolChoice   json.RawMessage `json:"tool_choice"`
	MayCallMany  json.RawMessage `json:"parallel_tool_calls"`
}

type outcomeError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type incompleteness struct {
	Reason string `json:"reason"`
}

type outcomeUsage struct {
	Input        int `json:"input_tokens"`
	Output       int `json:"output_tokens"`
	Total        int `json:"total_tokens"`
	InputDetails struct {
		Cached  int `json:"cached_tokens"`
		Written int `json:"cache_write_tokens"`
	} `json:"input_tokens_details"`
	OutputDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
}

// An outputItem is some reasoning, a message or a call.
type outputItem struct {
	Type    string       `json:"type"`
	ID      string       `json:"id"`
	Status  string       `json:"status"`
	Role    string       `json:"role,omitempty"`
	Content []outputPart `json:"content,omitzero"`
	Summary []outputPart `json:"summary,omitzero"`

	CallID      string  `json:"call_id,omitempty"`
	Name        string  `json:"name,omitempty"`
	Arguments   *string `json:"arguments,omitempty"`
	SchemaError string  `json:"schema_error,omitempty"`
}

type outputPart struct {
	Type        string     `json:"type"`
	Text        string     `json:"text"`
	Annotations []struct{} `json:"annotations,omitzero"`
	LogProbs    []logProb  `json:"logprobs,omitzero"`
}

// An event is one of a stream's. Each type has only some of the fields.
type event struct {
	Type      string      `json:"type"`
	Number    int         `json:"sequence_number"`
	Response  *outcome    `json:"response,omitempty"`
	ItemIndex *int        `json:"output_index,omitempty"`
	Item      *outputItem `json:"item,omitempty"`
	ItemID    string      `json:"item_id,omitempty"`
	PartIndex *int        `json:"content_index,omitempty"`
	Part      *outputPart `json:"part,omitempty"`
	Delta     *string     `json:"delta,omitempty"`
	Text      *string     `json:"text,omitempty"`
	Name      string      `json:"name,omitempty"`
	Arguments *string     `json:"arguments,omitempty"`
	LogProbs  []logProb   `json:"logprobs,omitzero"`
}

// A responseForm builds a response as its tokens come. For a stream, it also sends each change as an event.
type responseForm struct {
	*exchange
	generation
	outcome

	events          int
	sendErr         error
	part            *outputPart // of the last item, while that is open
	text            strings.Builder
	waiting         []logProb // of the tokens whose text is still to come
	reasoningTokens int
}

// newOutcome must come before the request's fields are read.
func newOutcome(x *exchange, body *fields) outcome {
	own := func(name, byDefault string) json.RawMessage {
		if body.has(name) {
			return body.members[name]
		}
		return json.RawMessage(byDefault)
	}
	return outcome{
		ID: "resp_" + rand.Text(), Object: "response", Created: x.started.Unix(), Model: x.model.name,
		Status: "in_progress", Output: []outputItem{},

		Instructions: own("instructions", "null"), Metadata: own("metadata", "{}"), Text: own("text", ""),
		MaxTokens: own("max_output_tokens", "null"), Temperature: own("temperature", "null"), TopP: own("top_p",
			"null"),
		Tools: own("tools", "[]"), ToolChoice: own("tool_choice", `"auto"`), MayCallMany: own("parallel_tool_calls",
			"true"),
	}
}

func (f *responseForm) emit(kind string, e event) {
	if f.streams && f.sendErr == nil {
		e.Type, e.Number = "response."+kind, f.events
		f.events++
		f.sendErr = f.send(e.Type, e)
	}
}

func (f *responseForm) lastItem() *outputItem { return &f.Output[len(f.Output)-1] }

// emitOfItem is emit for a change to the last item, or to its part if that is open.
func (f *responseForm) emitOfItem(kind string, e event) {
	e.ItemIndex = new(len(f.Output) - 1)
	if e.Item == nil {
		e.ItemID = f.lastItem().ID
	}
	if f.part != nil {
		e.PartIndex = new(0)
	}
	f.emit(kind, e)
}

const textPart, reasoningPart = "output_text", "reasoning_text"

func (f *responseForm) openItem(item outputItem) {
	item.Status = "in_progress"
	f.Output = append(f.Output, item)
	f.emitOfItem("output_item.added", event{Item: &item})
}

func (f *responseForm) closeItem(status string) {
	f.lastItem().Status = status
	f.emitOfItem("output_item.done", event{Item: f.lastItem()})
}

// openPart begins an item that has one part of some kind, unless that is the open one.
func (f *responseForm) openPart(kind string) {
	if f.part != nil && f.part.Type == kind {
		return
	}
	f.closePart("completed")
	item := outputItem{Type: "reasoning", ID: "rs_" + rand.Text(), Content: []outputPart{}, Summary: []outputPart{}}
	part := &outputPart{Type: kind}
	if kind == textPart {
		item = outputItem{Type: "message", ID: "msg_" + rand.Text(), Role: "assistant", Content: []outputPart{}}
		part.Annotations, part.LogProbs = []struct{}{}, []logProb{}
	}
	f.openItem(item)
	f.part = part
	f.emitOfItem("content_part.added", event{Part: part})
}

func (f *responseForm) closePart(status string) {
	if f.part == nil {
		return
	}
	f.part.Text = f.text.String()
	f.emitOfItem(f.part.Type+".done", event{Text: &f.part.Text, LogProbs: f.part.LogProbs})
	f.emitOfItem("content_part.done", event{Part: f.part})
	item := f.lastItem()
	item.Content = []outputPart{*f.part}
	if !f.streams {
		item.ID = idHolding(map[string]string{textPart: textInID, reasoningPart: reasoningInID}[f.part.Type],
			f.part.Text)
	}
	f.part = nil
	f.text.Reset()
	f.closeItem(status)
}

func (f *responseForm) addText(kind, text string) {
	if text == "" {
		return
	}
	f.openPart(kind)
	f.text.WriteString(text)
	e := event{Delta: &text}
	if kind == textPart {
		e.LogProbs = append([]logProb{}, f.waiting...)
		f.part.LogProbs = append(f.part.LogProbs, f.waiting...)
	}
	f.waiting = nil
	f.emitOfItem(kind+".delta", e)
}

func (f *responseForm) addCall(call decoder.ToolCall) {
	f.openItem(outputItem{Type: "function_call", ID: "fc_" + call.ID, CallID: call.ID, Name: call.Name,
		Arguments: new("")})
	arguments := new(string(call.Arguments))
	f.emitOfItem("function_call_arguments.delta", event{Delta: arguments})
	f.emitOfItem("function_call_arguments.done", event{Name: call.Name, Arguments: arguments})
	f.lastItem().Arguments = arguments
	f.lastItem().SchemaError = schemaErrorOf(call)
	f.closeItem("completed")
}

func (f *responseForm) add(token decoder.Token) error {
	if f.usage.Completion == 1 {
		f.emit("created", event{Response: &f.outcome})
		f.emit("in_progress", event{Response: &f.outcome})
	}
	if token.Reasoning != "" {
		f.reasoningTokens = f.usage.Completion
	}
	if f.wantsLogProbs {
		f.waiting = append(f.waiting, logProbsOf([]decoder.Token{token}, f.model.decoder.Tokenizer())...)
	}
	f.addText(reasoningPart, token.Reasoning)
	f.addText(textPart, token.Text)
	if token.Result == nil {
		return f.sendErr
	}
	f.end(token.Result)
	if f.streams {
		return f.sendErr
	}
	return f.reply(f.outcome)
}

func (f *responseForm) end(result *decoder.Result) {
	f.Status = "completed"
	if finishReason(result) == "length" {
		f.Status, f.Incomplete = "incomplete", &incompleteness{"max_output_tokens"}
	}
	if len(result.ToolCalls) == 0 && result.Text == "" && f.Incomplete == nil { // clients look for a message
		f.openPart(textPart)
	}
	f.closePart(f.Status)
	for _, call := range result.ToolCalls {
		f.addCall(call)
	}
	f.Usage = &outcomeUsage{Input: f.usage.Prompt, Output: f.usage.Completion, Total: f.usage.Total}
	f.Usage.InputDetails.Cached = f.usage.Details.Cached
	f.Usage.OutputDetails.Reasoning = f.reasoningTokens
	f.emit(f.Status, event{Response: &f.outcome})
}

func (f *responseForm) sendFailure(told *failure) {
	f.Status, f.Error = "failed", &outcomeError{"server_error", told.message}
	if told.status == http.StatusBadRequest {
		f.Error.Code = "invalid_prompt"
	}
	f.emit("failed", event{Response: &f.outcome})
}
