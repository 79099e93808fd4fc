package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

const responsesPath = "/v1/responses"

const chatPath, hello = "/v1/chat/completions", `"model": "chat", "messages": [{"role": "user", "content": "Hello"}]`

func newServer(t testing.TB, opts Options) *server {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	chat, err := decoder.Open(cases.Dir(t, "qwen2-window"), &decoder.Options{Context: 1 << 16, CacheBytes: 32 << 20})
	require.NoError(t, err)
	opts.Decoders = map[string]*decoder.Model{"chat": chat}
	opts.Encoders = map[string]*encoder.Model{}
	for name, dir := range map[string]string{"a/embed": "mpnet", "rank": "bert-reranker"} {
		opts.Encoders[name], err = encoder.Open(cases.Dir(t, dir), nil)
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		assert.NoError(t, chat.Close())
		for m := range maps.Values(opts.Encoders) {
			assert.NoError(t, m.Close())
		}
	})
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	handler, err := New(opts)
	require.NoError(t, err)
	s, _ := handler.(*server)
	return s
}

// call asks from this machine, with POST unless there is no body. Headers come in pairs.
func call(ctx context.Context, s http.Handler, path, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	if body == "" {
		r.Method = http.MethodGet
	}
	for i := 0; i < len(headers); i += 2 {
		switch name, value := headers[i], headers[i+1]; name {
		case "Host":
			r.Host = value
		case "From":
			r.RemoteAddr = value
		default:
			r.Header.Set(name, value)
		}
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func mustCall[T any](t *testing.T, s *server, path, body string, headers ...string) (parsed T) {
	w := call(t.Context(), s, path, body, headers...)
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &parsed))
	return parsed
}

func eventsOf(t *testing.T, stream string) (events []response) {
	stream, isWhole := strings.CutSuffix(stream, "data: [DONE]\n\n")
	require.True(t, isWhole, stream)
	return cases.Parse[response](t, strings.NewReplacer("data: {", "{", "\n\n", "\n").Replace(stream))
}

func TestAnswersHaveTheLibrarysBits(t *testing.T) {
	s := newServer(t, Options{})
	want, err := s.models["chat"].decoder.Generate(t.Context(), decoder.Request{
		Messages: []decoder.Message{{Role: "user", Content: "Hello"}}, MaxTokens: 12, Seed: 7, IgnoreEnd: true,
		Sampling: &decoder.Sampling{Temperature: 0.7, TopP: 0.9, PresencePenalty: 1},
	})
	require.NoError(t, err)
	body := "{" + hello + `, "max_tokens": 12, "seed": 7, "temperature": 0.7, "top_p": 0.9, "presence_penalty": 1,
		"logprobs": true, "top_logprobs": 2, "ignore_eos": true, "user": "a", "n": 1, "tools": null`
	whole := mustCall[response](t, s, chatPath, body+"}")
	assert.Equal(t, want.Text, *whole.Choices[0].Message.Content)
	assert.Equal(t, "length", *whole.Choices[0].FinishReason)
	assert.Equal(t, len(want.PromptIDs)+12, whole.Usage.Total)

	streamed := call(t.Context(), s, chatPath, body+`, "stream": true, "stream_options": {"include_usage": true}}`)
	events, text := eventsOf(t, streamed.Body.String()), ""
	for i, event := range events[:12] {
		text += *event.Choices[0].Delta.Content
		assert.Equal(t, want.LogProbs[i], event.Choices[0].LogProbs.Content[0].LogProb)
		assert.Equal(t, whole.Choices[0].LogProbs.Content[i], event.Choices[0].LogProbs.Content[0])
	}
	assert.Equal(t, want.Text, text)
	assert.Equal(t, whole.Usage.Total, events[12].Usage.Total)

	ids, err := json.Marshal(want.PromptIDs)
	require.NoError(t, err)
	rest := `, "max_tokens": 12, "seed": 7, "temperature": 0.7, "top_p": 0.9, "presence_penalty": 1, "logprobs": 0}`
	completed := mustCall[response](t, s, "/v1/completions", `{"model": "chat", "prompt": `+string(ids)+rest)
	assert.Equal(t, want.LogProbs[2], *completed.Choices[0].LogProbs.OfTokens[2])
}

func TestRecentFamiliesAreServed(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	judge, err := encoder.Open(cases.Dir(t, "qwen3-reranker"), nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, judge.Close()) }()
	scores, err := judge.Rerank(t.Context(), "once", []string{"a time"})
	require.NoError(t, err)
	for _, name := range cases.Recent {
		chat, err := decoder.Open(cases.Dir(t, name), nil)
		require.NoError(t, err)
		handler, err := New(Options{
			Decoders: map[string]*decoder.Model{"chat": chat}, Encoders: map[string]*encoder.Model{"rank": judge},
			Log: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		s, _ := handler.(*server)
		want, err := chat.Generate(t.Context(), decoder.Request{
			Messages: []decoder.Message{{Role: "user", Content: "Hello"}}, MaxTokens: 9, Seed: 7, IgnoreEnd: true,
			Sampling: &decoder.Sampling{Temperature: 1},
		})
		require.NoError(t, err)
		body := "{" + hello + `, "max_tokens": 9, "seed": 7, "temperature": 1, "ignore_eos": true}`
		assert.Equal(t, want.Text, *mustCall[response](t, s, chatPath, body).Choices[0].Message.Content, name)
		ranked := mustCall[ranking](t, s, "/v1/rerank",
			`{"model": "rank", "query": "once", "documents": ["a time"], "raw_scores": true}`)
		assert.Equal(t, scores[0], ranked.Results[0].Score)
		require.NoError(t, chat.Close())
	}
}

func TestEmbeddingsAndRankingsHaveTheLibrarysBits(t *testing.T) {
	s := newServer(t, Options{})
	texts := []string{"once", "a time", "the weights"}
	want, err := s.models["a/embed"].encoder.Embed(t.Context(), texts)
	require.NoError(t, err)
	const body = `{"model": "a/embed", "input": ["once", "a time", "the weights"]`
	assert.Equal(t, want[1], mustCall[list[embedding[[]float32]]](t, s, "/v1/embeddings", body+"}").Data[1].Vector)
	packed := mustCall[list[embedding[[]byte]]](t, s, "/v1/embeddings", body+`, "encoding_format": "base64"}`)
	got := make([]float32, len(want[2]))
	require.NoError(t, binary.Read(bytes.NewReader(packed.Data[2].Vector), binary.LittleEndian, got))
	assert.Equal(t, want[2], got)
	short := mustCall[list[embedding[[]float32]]](t, s, "/v1/embeddings", body+`, "dimensions": 2}`).Data[0].Vector
	assert.InDelta(t, 1, short[0]*short[0]+short[1]*short[1], 1e-6)

	scores, err := s.models["rank"].encoder.Rerank(t.Context(), "a", texts)
	require.NoError(t, err)
	for _, documents := range []string{`"once", "a time", "the weights"`, `{"text": "once"}, {"text": "a time"}`} {
		body := `{"model": "rank", "query": "a", "top_n": 2, "raw_scores": true, "documents": [` + documents + "]}"
		results := mustCall[ranking](t, s, "/v1/rerank", body).Results
		require.Len(t, results, 2)
		assert.Equal(t, scores[results[1].Index], results[1].Score)
		assert.Greater(t, results[0].Score, results[1].Score)
	}
	assert.Equal(t, "a/embed", mustCall[modelDescription](t, s, "/v1/models/a/embed", "").ID)
}

const oneTool = `"tools": [{"type": "function", "function": {"name": "set", "parameters": {"type": "object",
	"properties": {"on": {"type": "boolean"}}, "required": ["on"], "additionalProperties": false}}}]`

func TestToolsAndFormatsAreFollowed(t *testing.T) {
	s := newServer(t, Options{})
	body := "{" + hello + "," + oneTool + `, "tool_choice": "required", "parallel_tool_calls": false}`
	c := mustCall[response](t, s, chatPath, body).Choices[0]
	assert.Equal(t, "tool_calls", *c.FinishReason)
	assert.Nil(t, c.Message.Content)
	require.Len(t, c.Message.ToolCalls, 1)
	assert.Regexp(t, `^\{"on": ?(true|false)\}$`, c.Message.ToolCalls[0].Function.Arguments)

	format := `, "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": [1]}}}}`
	assert.Equal(t, "[1]", *mustCall[response](t, s, chatPath, "{"+hello+format).Choices[0].Message.Content)
}

var tooLong = strings.Repeat("a ", 300)

var refusals = []struct {
	path, body string
	status     int
	says       string
}{
	{chatPath, `{"model": "../chat"}`, 404, "model_not_found"},
	{chatPath, "{" + hello + `, "n": 2}`, 400, `"param":"n"`},
	{chatPath, "{" + hello + `, "verbosity": "low"}`, 400, `"param":"verbosity"`},
	{chatPath, "{" + hello + `, "temperature": 3}`, 400, `"param":"temperature"`},
	{chatPath, "{" + hello + `, "max_tokens": "1"}`, 400, `"param":"max_tokens"`},
	{chatPath, "{" + hello + `, "tool_choice": "required"}`, 400, `"param":"tool_choice"`},
	{chatPath, "{" + hello + `, "stream": true, "logit_bias": {"99999": 1}}`, 400, "LogitBias"},
	{chatPath, `{"model": "chat", "messages": [{"role": "user", "content": [{"type": "file"}]}]}`, 400, "file"},
	{
		chatPath, `{"model": "chat", "messages": [{"role": "user", "content": [{"type": "image_url"}]}]}`,
		400, "no image",
	},
	{chatPath, `{"model": "rank", "messages": [{"role": "user"}]}`, 400, "cannot generate"},
	{chatPath, "{" + hello, 400, "not a JSON object"},
	{chatPath, `{"a": "` + "\xff" + `"}`, 400, "UTF-8"},
	{chatPath, strings.Repeat("[", 101), 400, "100 levels"},
	{chatPath, "", 405, "POST"},
	{"/v1/other", "{}", 404, "/v1/chat/completions /v1/completions"},
	{"/v1/completions", `{"model": "chat", "prompt": [9, null, 10]}`, 400, `"param":"prompt"`},
	{"/v1/completions", `{"model": "chat", "prompt": "a", "logit_bias": {"9": null}}`, 400, `"param":"logit_bias"`},
	{"/v1/embeddings", `{"model": "a/embed", "input": [[1]]}`, 400, "check_embedding_ctx_length"},
	{"/v1/embeddings", `{"model": "a/embed", "input": "a", "truncate_prompt_tokens": 1}`, 400, `"param":"input"`},
	{responsesPath, `{"model": "chat", "input": "a", "previous_response_id": "a"}`, 400, "previous_response_id needs"},
	{responsesPath, `{"model": "chat", "input": "a", "tools": [{"type": "web_search"}]}`, 400, "web_search"},
	{responsesPath, `{"model": "chat", "input": [{"type": "item_reference", "id": "a"}]}`, 400, "store: false"},
	{responsesPath, `{"model": "chat", "input": "a", "background": true}`, 400, `"param":"background"`},
	{"/v1/completions", `{"model": "chat", "prompt": ["a", "b"]}`, 400, `"param":"prompt"`},
	{"/v1/completions", `{"model": "chat", "prompt": [-1]}`, 400, "token -1"},
	{"/v1/embeddings", `{"model": "a/embed", "input": [1]}`, 400, `"param":"input"`},
	{"/v1/embeddings", `{"model": "chat", "input": "a"}`, 400, "no embeddings"},
	{"/v1/embeddings", `{"model": "a/embed", "input": ["a", "` + tooLong + `"]}`, 400, "input[1] is past"},
	{"/v1/rerank", `{"model": "rank", "query": "a", "documents": "` + tooLong + `"}`, 400, "context_length"},
}

func TestWhatCannotBeFollowedIsRefusedByName(t *testing.T) {
	s := newServer(t, Options{MaxBodyBytes: 1 << 18})
	for _, c := range refusals {
		w := call(t.Context(), s, c.path, c.body)
		assert.Equal(t, c.status, w.Code, c.body)
		assert.Contains(t, w.Body.String(), c.says)
	}
	long := call(t.Context(), s, "/v1/completions", `{"model": "chat", "prompt": [`+strings.Repeat("1,", 1<<16)+"1]}")
	assert.Contains(t, long.Body.String(), "context_length_exceeded")
	assert.Equal(t, http.StatusRequestEntityTooLarge, call(t.Context(), s, chatPath, strings.Repeat(" ", 1<<19)).Code)
	unknownLength := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://[::1]"+chatPath,
		io.MultiReader(strings.NewReader(strings.Repeat(" ", 1<<19))))
	unknownLength.RemoteAddr = "[::1]:1"
	w := httptest.NewRecorder()
	s.ServeHTTP(w, unknownLength)
	assert.Equal(t, http.StatusRequestEntityTooLarge, w.Code)
	assert.Zero(t, s.bodies.inUse())
}

func FuzzRequests(f *testing.F) {
	for _, c := range refusals {
		f.Add(c.body)
	}
	f.Add("{" + hello + "," + oneTool + "}")
	f.Fuzz(func(t *testing.T, text string) {
		readPlain := func(f *fields, model decoder.Info) (generation, error) {
			c, err := readCompletion(f, model)
			return c.generation, err
		}
		for _, read := range []func(*fields, decoder.Info) (generation, error){readChat, readResponse, readPlain} {
			body, err := parseBody([]byte(text))
			if err == nil {
				_, err = read(body, decoder.Info{Context: 100, Vocabulary: 100})
			}
			if err != nil {
				require.Equal(t, http.StatusBadRequest, failureOf(err).status)
			}
		}
	})
}

func TestOnlyThoseWhoShouldAreServed(t *testing.T) {
	const elsewhere = "192.0.2.1:1"
	for _, c := range []struct {
		opts    Options
		headers []string
		status  int
	}{
		{Options{}, nil, 200},
		{Options{}, []string{"From", elsewhere}, 403},
		{Options{}, []string{"Host", "rebound.example:8080"}, 403},
		{Options{}, []string{"Origin", "http://localhost"}, 403},
		{Options{Origins: []string{"https://a.example"}}, []string{"Origin", "https://a.example"}, 200},
		{Options{NoKeys: true}, []string{"From", elsewhere, "Host", "192.0.2.2"}, 200},
		{Options{NoKeys: true}, []string{"Host", "b.example"}, 403},
		{Options{NoKeys: true, Hosts: []string{"b.example"}}, []string{"Host", "B.example:1"}, 200},
		{Options{Keys: []string{"k"}}, nil, 401},
		{Options{Keys: []string{"k"}}, []string{"Authorization", "Bearer kk"}, 401},
		{Options{Keys: []string{"k"}}, []string{"Authorization", "Bearer k", "From", elsewhere, "Host", "b"}, 200},
	} {
		s := newServer(t, c.opts)
		assert.Equal(t, c.status, call(t.Context(), s, modelsPath, "", c.headers...).Code, "%+v", c)
		assert.Equal(t, c.status, call(t.Context(), s, "/metrics", "", c.headers...).Code, "%+v", c)
	}
	_, err := New(Options{Keys: []string{""}})
	assert.ErrorContains(t, err, "key 1 is empty")
}

func TestTwoKeysShareNoPrefixAndTheLogHasNeitherKeyNorText(t *testing.T) {
	var log bytes.Buffer
	s := newServer(t, Options{Keys: []string{"secret-1", "secret-2"}, Log: slog.New(slog.NewTextHandler(&log, nil))})
	body := fmt.Sprintf(`{"model": "chat", "prompt": %q, "max_tokens": 1}`, strings.Repeat("secret ", 40))
	reused := func(key string) int {
		return mustCall[response](t, s, "/v1/completions", body, "Authorization", "Bearer "+key).Usage.Details.Cached
	}
	assert.Zero(t, reused("secret-1"))
	assert.Positive(t, reused("secret-1"))
	assert.Zero(t, reused("secret-2"))
	call(t.Context(), s, "/secret", "{}", "Authorization", "Bearer secret-3")
	call(t.Context(), s, chatPath, `{"model": "secret", "secret": 1}`, "Authorization", "Bearer secret-1")
	assert.Equal(t, 5, strings.Count(log.String(), "msg=request"))
	assert.NotContains(t, log.String(), "secret")
	metrics := call(t.Context(), s, "/metrics", "", "Authorization", "Bearer secret-1").Body.String()
	assert.Contains(t, metrics, `packmul_tokens_total{kind="completion",model="chat"} 3`)
	assert.NotContains(t, metrics, "secret")
	assert.Equal(t, http.StatusOK, call(t.Context(), s, healthPath, "").Code)
}
