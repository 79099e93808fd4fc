package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/models/decoder"
)

// A generation is what a request for a chat, a completion or a response asks.
type generation struct {
	decoder.Request
	streams, streamsUsage, wantsLogProbs bool
}

// harmless are the fields that are about accounts, storage or speed, and so cannot change an answer.
var harmless = []string{
	"safety_identifier", "metadata", "store", "service_tier", "prompt_cache_retention", "prompt_cache_options",
	"prediction",
}

const maxTopLogProbs, maxStops = 20, 256

// readGeneration reads what the three have in common.
func readGeneration(f *fields, model decoder.Info) (g generation) {
	g.streams = get(f, "stream", false)
	options := f.object("stream_options")
	g.streamsUsage = get(options, "include_usage", false)
	_ = options.finish("include_obfuscation") // errors come from the last finish
	g.Stop = f.texts("stop", maxStops)
	g.Sampling = readSampling(f, model.Sampling)
	g.LogitBias = readBias(f, model.Vocabulary)
	g.IgnoreEnd = get(f, "ignore_eos", false)
	if f.has("seed") {
		g.Seed = seedOf(get[int64](f, "seed", 0))
	}
	f.only("n", "1")
	return g
}

// seedOf avoids the library's 0, which asks for a new seed. Its last seed stands for that, and −1 must then move.
func seedOf(seed int64) uint64 {
	switch seed {
	case 0:
		return math.MaxUint64
	case -1:
		return 1 << 63
	}
	return uint64(seed)
}

// readSampling replaces the folder's settings one by one. It returns nil if the request says nothing.
func readSampling(f *fields, s decoder.Sampling) *decoder.Sampling {
	names := []string{
		"temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty",
	}
	if !slices.ContainsFunc(names, f.has) {
		return nil
	}
	s.Temperature = within(f, "temperature", s.Temperature, 0, 2)
	s.TopK = max(0, within(f, "top_k", s.TopK, -1, math.MaxInt32))
	if f.has("top_p") {
		s.TopP = max(within[float32](f, "top_p", 0, 0, 1), math.SmallestNonzeroFloat32) // 0 would switch it off
	}
	s.MinP = within(f, "min_p", s.MinP, 0, 1)
	s.PresencePenalty = within(f, "presence_penalty", s.PresencePenalty, -2, 2)
	s.FrequencyPenalty = within(f, "frequency_penalty", s.FrequencyPenalty, -2, 2)
	s.RepetitionPenalty = within(f, "repetition_penalty", s.RepetitionPenalty, 0.01, 100)
	return &s
}

func readBias(f *fields, vocabulary int) map[int]float32 {
	biases := map[int]float32{}
	for key, value := range itemsOf(f.take("logit_bias", '{')) {
		token, tokenErr := strconv.Atoi(unquote(key))
		bias, biasErr := strconv.ParseFloat(string(value), 32)
		if tokenErr != nil || biasErr != nil {
			f.refuse("logit_bias", "must give a number for each token's id")
			return nil
		}
		biases[token] = float32(bias)
		if token < 0 || token >= vocabulary { // which the decoder refuses
			break
		}
	}
	return biases
}

func readMaxTokens(f *fields, name string) int { return within(f, name, 0, 1, math.MaxInt32) }

// A completion may also give its prompt back, and then needs no answer.
type completion struct {
	generation
	echoes, hasNoAnswer bool
}

func readCompletion(f *fields, model decoder.Info) (completion, error) {
	const usualTokens = 16
	c := completion{generation: readGeneration(f, model), echoes: get(f, "echo", false)}
	c.MaxTokens = within(f, "max_tokens", usualTokens, 0, math.MaxInt32)
	c.hasNoAnswer = c.MaxTokens == 0
	if c.hasNoAnswer && !c.echoes {
		f.refuse("max_tokens", "must be 1 or more, unless echo is true")
	}
	c.wantsLogProbs = f.has("logprobs")
	c.TopLogProbs = within(f, "logprobs", 0, 0, maxTopLogProbs)
	f.only("best_of", "1")
	f.only("suffix", `""`)
	if !c.readPrompt(f.need("prompt").raw("prompt"), model.Context) {
		f.refuse("prompt", "must be one text or one list of tokens; send a request for each, and they share a batch")
	}
	return c, f.finish(harmless...)
}

// readPrompt reads only enough tokens to show that there are too many.
func (c *completion) readPrompt(prompt json.RawMessage, context int) (isValid bool) {
	if bytes.HasPrefix(prompt, []byte("[")) && countOf(prompt, 1) == 1 {
		for _, only := range itemsOf(prompt) {
			if only[0] == '"' || only[0] == '[' {
				prompt = only
			}
		}
	}
	if bytes.HasPrefix(prompt, []byte(`"`)) {
		c.Prompt = unquote(prompt)
		return true
	}
	if !bytes.HasPrefix(prompt, []byte("[")) {
		return false
	}
	for _, item := range itemsOf(prompt) {
		token, err := strconv.Atoi(string(item))
		c.PromptIDs = append(c.PromptIDs, token)
		if err != nil || len(c.PromptIDs) > context {
			return err == nil
		}
	}
	return true
}

func readChat(f *fields, model decoder.Info) (generation, error) {
	g := readGeneration(f, model)
	g.MaxTokens = cmp.Or(readMaxTokens(f, "max_completion_tokens"), readMaxTokens(f, "max_tokens"))
	g.wantsLogProbs = get(f, "logprobs", false)
	g.TopLogProbs = within(f, "top_logprobs", 0, 0, maxTopLogProbs)
	if g.TopLogProbs > 0 && !g.wantsLogProbs {
		f.refuse("top_logprobs", "needs logprobs to be true")
	}
	g.readConversation(f)
	format := f.object("response_format")
	g.Schema = readFormat(format, func() *fields { return format.object("json_schema") })
	f.only("modalities", `["text"]`)
	f.only("verbosity", `"medium"`)
	for _, name := range []string{"audio", "functions", "function_call", "web_search_options"} {
		f.only(name)
	}
	return g, f.finish(harmless...)
}

// readConversation reads all of a chat that goes into its prompt.
func (g *generation) readConversation(f *fields) {
	for message := range f.objects("messages") {
		g.Messages = append(g.Messages, readMessage(message))
	}
	if len(g.Messages) == 0 {
		f.refuse("messages", "must be a list of at least one message")
	}
	g.readTools(f, func(tool *fields) *fields { return tool.object("function") })
	g.readVariables(f, f.text("reasoning_effort"))
	g.Continue = get(f, "continue_final_message", false)
	if get(f, "add_generation_prompt", !g.Continue) == g.Continue {
		f.refuse("add_generation_prompt", "must be the opposite of continue_final_message")
	}
}

// readVariables gives a template the effort of reasoning under both names that templates read.
func (g *generation) readVariables(f *fields, effort string) {
	g.Variables = map[string]any{}
	if effort != "" {
		g.Variables["reasoning_effort"] = effort
		g.Variables["enable_thinking"] = effort != "none"
	}
	for name, value := range f.object("chat_template_kwargs").members {
		g.Variables[name] = value
	}
}

func readRole(f *fields) string {
	if role := f.need("role").text("role"); role != "developer" {
		return role
	}
	return "system"
}

// readContent reads a text, or a list of parts that are texts.
func readContent(f *fields, name string) string {
	if !f.startsWith(name, '[') {
		return f.text(name)
	}
	var texts []string
	for part := range f.objects(name) {
		kind := cmp.Or(part.text("type"), "text")
		if kind != "text" && !strings.HasSuffix(kind, "_text") {
			part.refuse("type", fmt.Sprintf("is %.40q, and only text can be read: no image, sound or file", kind))
		}
		texts = append(texts, part.need("text").text("text"))
		_ = part.finish("cache_control", "prompt_cache_breakpoint", "annotations", "logprobs", "parsed")
	}
	return strings.Join(texts, "\n")
}

func readMessage(f *fields) decoder.Message {
	m := decoder.Message{Role: readRole(f), Content: readContent(f, "content"), Name: f.text("name")}
	m.Reasoning = cmp.Or(f.text("reasoning_content"), f.text("reasoning"))
	m.ToolCallID = f.text("tool_call_id")
	for call := range f.objects("tool_calls") {
		call.oneOf("type", "function")
		m.ToolCalls = append(m.ToolCalls, readCall(call.text("id"), call.object("function")))
	}
	_ = f.finish("annotations", "parsed", "metadata")
	return m
}

func readCall(id string, function *fields) decoder.ToolCall {
	name := function.need("name").text("name")
	return decoder.ToolCall{ID: id, Name: name, Arguments: json.RawMessage(function.text("arguments"))}
}

// readFormat takes the object that holds a schema, which the two APIs have in different places.
func readFormat(f *fields, holder func() *fields) (schema json.RawMessage) {
	switch f.oneOf("type", "text", "json_object", "json_schema") {
	case "json_object":
		schema = json.RawMessage(`{"type": "object"}`)
	case "json_schema":
		described := holder()
		schema = described.need("schema").raw("schema")
		_ = described.finish("name", "description", "strict")
	}
	_ = f.finish()
	return schema
}

// readTools takes the object that describes a tool's function, which the two APIs have in different places.
func (g *generation) readTools(f *fields, functionOf func(tool *fields) *fields) {
	for tool := range f.objects("tools") {
		tool.oneOf("type", "function")
		function := functionOf(tool)
		g.Tools = append(g.Tools, decoder.Tool{
			Name:        function.need("name").text("name"),
			Description: function.text("description"),
			Parameters:  function.raw("parameters"),
			Strict:      get(function, "strict", false),
		})
		function.only("defer_loading", "false")
		_ = function.finish()
	}
	g.OneCall = !get(f, "parallel_tool_calls", true)
	var mode string
	if f.startsWith("tool_choice", '{') {
		mode = g.narrowTools(f.object("tool_choice"), functionOf)
	} else {
		mode = f.oneOf("tool_choice", "auto", "none", "required")
	}
	if mode == "none" {
		g.Tools = nil
	}
	g.MustCall = mode == "required"
	if g.MustCall && len(g.Tools) == 0 {
		f.refuse("tool_choice", "asks for a tool that is not among the tools")
	}
}

// narrowTools keeps those that a choice names, and returns its mode.
func (g *generation) narrowTools(choice *fields, functionOf func(tool *fields) *fields) (mode string) {
	isNamed := map[string]bool{}
	add := func(tool *fields) { isNamed[functionOf(tool).need("name").text("name")] = true }
	if choice.oneOf("type", "function", "allowed_tools") == "function" {
		add(choice)
		mode, g.OneCall = "required", true
	} else {
		if choice.has("allowed_tools") {
			choice = choice.object("allowed_tools")
		}
		mode = choice.oneOf("mode", "auto", "required")
		for tool := range choice.need("tools").objects("tools") {
			tool.oneOf("type", "function")
			add(tool)
		}
	}
	g.Tools = slices.DeleteFunc(g.Tools, func(t decoder.Tool) bool { return !isNamed[t.Name] })
	return mode
}
