package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/decoder"
)

// A generation is what a request for a chat or a completion asks.
type generation struct {
	decoder.Request
	streams, streamsUsage, wantsLogProbs bool
}

// harmless are the fields that are about accounts, storage or speed, and so cannot change an answer.
var harmless = []string{
	"user", "safety_identifier", "metadata", "store", "service_tier", "prompt_cache_key", "prompt_cache_retention",
	"prediction",
}

const maxTopLogProbs = 20

func readGeneration(f *fields) (g generation) {
	g.streams = get(f, "stream", false)
	options := f.object("stream_options")
	g.streamsUsage = get(options, "include_usage", false)
	_ = options.finish("include_obfuscation") // errors come from the last finish
	g.Stop = f.texts("stop")
	g.Sampling = readSampling(f)
	g.LogitBias = get[map[int]float32](f, "logit_bias", nil)
	g.IgnoreEnd = get(f, "ignore_eos", false)
	if seed := optional[int64](f, "seed"); seed != nil {
		g.Seed = cmp.Or(uint64(*seed), math.MaxUint64) // which stands for 0
	}
	f.only("n", "1")
	return g
}

// readSampling returns nil, which follows the model's folder, if the request says nothing.
func readSampling(f *fields) *decoder.Sampling {
	names := []string{
		"temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty",
	}
	if !slices.ContainsFunc(names, f.has) {
		return nil
	}
	s := &decoder.Sampling{Temperature: 1}
	if f.has("temperature") {
		s.Temperature = within[float32](f, "temperature", 0, 2)
	}
	s.TopK = max(0, within(f, "top_k", -1, math.MaxInt32))
	if f.has("top_p") {
		s.TopP = max(within[float32](f, "top_p", 0, 1), math.SmallestNonzeroFloat32) // 0 would switch it off
	}
	s.MinP = within[float32](f, "min_p", 0, 1)
	s.PresencePenalty = within[float32](f, "presence_penalty", -2, 2)
	s.FrequencyPenalty = within[float32](f, "frequency_penalty", -2, 2)
	s.RepetitionPenalty = within[float32](f, "repetition_penalty", 0.01, 100)
	return s
}

func readCompletion(f *fields) (generation, error) {
	const usualTokens = 16
	g := readGeneration(f)
	g.MaxTokens = cmp.Or(within(f, "max_tokens", 1, math.MaxInt32), usualTokens)
	g.wantsLogProbs = f.has("logprobs")
	g.TopLogProbs = within(f, "logprobs", 0, maxTopLogProbs)
	f.only("echo", "false")
	f.only("best_of", "1")
	f.only("suffix", `""`)

	var prompts []json.RawMessage
	prompt := required[json.RawMessage](f, "prompt")
	if json.Unmarshal(prompt, &prompts) == nil && len(prompts) == 1 && strings.ContainsAny(string(prompts[0]), `"[`) {
		prompt = prompts[0]
	}
	if json.Unmarshal(prompt, &g.Prompt) != nil && json.Unmarshal(prompt, &g.PromptIDs) != nil {
		f.refuse("prompt", "must be one text or one list of tokens; send a request for each, and they share a batch")
	}
	return g, f.finish(harmless...)
}

func readChat(f *fields) (generation, error) {
	g := readGeneration(f)
	g.MaxTokens = cmp.Or(within(f, "max_completion_tokens", 1, math.MaxInt32),
		within(f, "max_tokens", 1, math.MaxInt32))
	g.wantsLogProbs = get(f, "logprobs", false)
	g.TopLogProbs = within(f, "top_logprobs", 0, maxTopLogProbs)
	if g.TopLogProbs > 0 && !g.wantsLogProbs {
		f.refuse("top_logprobs", "needs logprobs to be true")
	}
	for _, message := range f.objects("messages") {
		g.Messages = append(g.Messages, readMessage(message))
	}
	if len(g.Messages) == 0 {
		f.refuse("messages", "must be a list of at least one message")
	}
	g.Schema = readFormat(f.object("response_format"))
	g.readTools(f)
	g.Variables = map[string]any{}
	for name, value := range get[map[string]json.RawMessage](f, "chat_template_kwargs", nil) {
		g.Variables[name] = value
	}
	g.Continue = get(f, "continue_final_message", false)
	if get(f, "add_generation_prompt", !g.Continue) == g.Continue {
		f.refuse("add_generation_prompt", "must be the opposite of continue_final_message")
	}
	f.only("modalities", `["text"]`)
	return g, f.finish(harmless...)
}

func readMessage(f *fields) (m decoder.Message) {
	m.Role = required[string](f, "role")
	if m.Role == "developer" {
		m.Role = "system"
	}
	if f.startsWith("content", "[") {
		var texts []string
		for _, part := range f.objects("content") {
			if kind := get(part, "type", "text"); kind != "text" {
				part.refuse("type", fmt.Sprintf("is %.40q, and only text can be read: no image, sound or file", kind))
			}
			texts = append(texts, required[string](part, "text"))
			_ = part.finish("cache_control")
		}
		m.Content = strings.Join(texts, "\n")
	} else {
		m.Content = get(f, "content", "")
	}
	m.Reasoning = cmp.Or(get(f, "reasoning_content", ""), get(f, "reasoning", ""))
	m.ToolCallID = get(f, "tool_call_id", "")
	if m.Role == "tool" {
		delete(f.members, "name") // its call has that
	}
	for _, call := range f.objects("tool_calls") {
		call.oneOf("type", "function")
		function := call.object("function")
		m.ToolCalls = append(m.ToolCalls, decoder.ToolCall{
			ID:        get(call, "id", ""),
			Name:      required[string](function, "name"),
			Arguments: json.RawMessage(get(function, "arguments", "")),
		})
	}
	_ = f.finish("annotations", "parsed")
	return m
}

func readFormat(f *fields) (schema json.RawMessage) {
	switch f.oneOf("type", "text", "json_object", "json_schema") {
	case "json_object":
		schema = json.RawMessage(`{"type": "object"}`)
	case "json_schema":
		described := f.object("json_schema")
		schema = required[json.RawMessage](described, "schema")
		_ = described.finish("name", "description", "strict")
	}
	_ = f.finish()
	return schema
}

func (g *generation) readTools(f *fields) {
	for _, tool := range f.objects("tools") {
		tool.oneOf("type", "function")
		function := tool.object("function")
		g.Tools = append(g.Tools, decoder.Tool{
			Name:        required[string](function, "name"),
			Description: get(function, "description", ""),
			Parameters:  get[json.RawMessage](function, "parameters", nil),
			Strict:      get(function, "strict", false),
		})
		_ = function.finish()
	}
	g.OneCall = !get(f, "parallel_tool_calls", true)
	if f.startsWith("tool_choice", "{") {
		choice := f.object("tool_choice")
		choice.oneOf("type", "function")
		name := required[string](choice.object("function"), "name")
		g.Tools = slices.DeleteFunc(g.Tools, func(t decoder.Tool) bool { return t.Name != name })
		g.MustCall = true
		g.OneCall = true
	}
	switch f.oneOf("tool_choice", "auto", "none", "required") {
	case "none":
		g.Tools = nil
	case "required":
		g.MustCall = true
	}
	if g.MustCall && len(g.Tools) == 0 {
		f.refuse("tool_choice", "asks for a tool that is not among the tools")
	}
}
