package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
)

const completionsPath = "/v1/completions"

func complete(t *testing.T, s *server, members string, headers ...string) response {
	return mustCall[response](t, s, completionsPath, `{"model": "chat", `+members+"}", headers...)
}

func TestARelevanceScoreIsFromZeroToOne(t *testing.T) {
	s := newServer(t, Options{})
	logits, err := s.models["rank"].encoder.Rerank(t.Context(), "a", []string{"once", "time"})
	require.NoError(t, err)
	for _, path := range []string{"/v1/rerank", "/v2/rerank", "/rerank"} {
		results := mustCall[ranking](t, s, path,
			`{"model": "rank", "query": "a", "documents": ["once", "time"], "top_n": 0}`).Results
		require.Len(t, results, 2)
		for _, one := range results {
			assert.InDelta(t, 1/(1+math.Exp(-float64(logits[one.Index]))), one.Score, 1e-7)
		}
	}
}

func TestLongTextsAreCutIfARequestAsks(t *testing.T) {
	s := newServer(t, Options{})
	embedder, ranker := s.models["a/embed"].encoder, s.models["rank"].encoder
	want, err := embedder.Embed(t.Context(), []string{tooLong})
	require.NoError(t, err)
	embed := func(members string) list[embedding[[]float32]] {
		return mustCall[list[embedding[[]float32]]](t, s, "/v1/embeddings",
			`{"model": "a/embed", "input": "`+tooLong+`", `+members+"}")
	}
	for _, members := range []string{`"truncate": true`, `"truncate": "END"`, `"truncate_prompt_tokens": -1`} {
		assert.Equal(t, want[0], embed(members).Data[0].Vector)
		assert.Equal(t, embedder.Info().MaxTokens, embed(members).Usage.Prompt)
	}
	assert.Equal(t, 9, embed(`"truncate_prompt_tokens": 9`).Usage.Prompt)

	short, err := ranker.Rerank(t.Context(), "once", []string{"a a a"})
	require.NoError(t, err)
	body := `{"model": "rank", "query": "once", "documents": ["` + tooLong +
		`"], "raw_scores": true, "max_tokens_per_doc": 3}`
	assert.Equal(t, short[0], mustCall[ranking](t, s, "/v2/rerank", body).Results[0].Score)
}

func TestAFieldForSamplingReplacesOnlyItsOwnSetting(t *testing.T) {
	dir := cases.Copy(t, "qwen2-window")
	testkit.Write(t, dir, "generation_config.json", []byte(`{"do_sample": true, "temperature": 0.3, "top_k": 3}`))
	s := serveFolder(t, dir, nil, Options{})
	text := func(members string) string {
		return *complete(t, s, `"prompt": "a", "max_tokens": 40, `+members).Choices[0].Text
	}
	assert.Equal(t, text(`"seed": 1`), text(`"seed": 1, "frequency_penalty": 0`))
	assert.Equal(t, text(`"seed": 1, "temperature": 2, "top_k": 3`), text(`"seed": 1, "temperature": 2`))
	assert.NotEqual(t, text(`"seed": 0, "temperature": 2`), text(`"seed": -1, "temperature": 2`))
}

func TestEachOfTheLikeliestTokensHasAKeyOfItsOwn(t *testing.T) {
	s := newServer(t, Options{})
	got := complete(t, s, `"prompt": "天气", "logprobs": 20, "temperature": 0, "ignore_eos": true`).Choices[0].LogProbs
	for _, top := range got.Top {
		assert.Len(t, top, 20)
	}
	assert.Contains(t, fmt.Sprint(got.Top), `bytes:\x`)
}

func TestEchoGivesThePromptsLogProbabilities(t *testing.T) {
	s := newServer(t, Options{})
	m := s.models["chat"].decoder
	want, err := m.Generate(t.Context(),
		decoder.Request{PromptIDs: []int{70}, MaxTokens: 60, IgnoreEnd: true, TopLogProbs: 1})
	require.NoError(t, err)
	ids, err := json.Marshal(append([]int{70}, want.IDs[:59]...))
	require.NoError(t, err)
	for answer := range 2 {
		members := fmt.Sprintf(`"prompt": [%s], "echo": true, "logprobs": 1, "max_tokens": %d, "temperature": 0`, ids,
			answer)
		got := complete(t, s, members).Choices[0].LogProbs
		require.Len(t, got.OfTokens, 60+answer)
		assert.Nil(t, got.OfTokens[0])
		for i, logProb := range got.OfTokens[1:60] {
			assert.Equal(t, want.LogProbs[i], *logProb)
		}
	}
	got := complete(t, s, `"prompt": "Once upon", "echo": true, "logprobs": 0, "max_tokens": 1`).Choices[0]
	assert.True(t, strings.HasPrefix(*got.Text, "Once upon"))
	assert.Equal(t, len("Once upon"), got.LogProbs.TextOffsets[len(got.LogProbs.Tokens)-1])
}

func TestFieldsThatReachATemplateAreFollowed(t *testing.T) {
	const template = "{{ messages[0].name }} {{ reasoning_effort }} {{ enable_thinking }}{% for t in tools or [] %} " +
		"{{ t.function.name }}{% endfor %}{# #}<tool_call>"
	s := serveFolder(t, cases.Scripted(t, template, 0, nil), nil, Options{})
	const members = `"messages": [{"role": "user", "name": "Kari", "metadata": {}}], "reasoning_effort": "none",
		"prompt_cache_options": {}, "tools": [{"function": {"name": "a"}}, {"function": {"name": "b"}}], "tool_choice":
		{"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "b"}}]}}`
	got := mustCall[tokenized](t, s, tokenizePath, `{"return_token_strs": true, `+members+"}")
	assert.Equal(t, "Kari none False b<tool_call>", strings.Join(got.Texts, ""))
	assert.Equal(t, got.Count, mustCall[response](t, s, chatPath, `{"model": "chat", `+members+"}").Usage.Prompt)
	assert.Equal(t, []int{'h', 'i'}, mustCall[tokenized](t, s, tokenizePath, `{"content": "hi"}`).Tokens)
}

func TestASmallCacheNamesItsFlag(t *testing.T) {
	s := serveFolder(t, cases.Dir(t, "llama"), &decoder.Options{Context: 1 << 16, CacheBytes: 1 << 20}, Options{})
	refusal := call(t.Context(), s, completionsPath, `{"model": "chat", "prompt": "a", "max_tokens": 60000}`)
	assert.Contains(t, refusal.Body.String(), "-cache-bytes")
}

func TestAModelWhoseFileHasChangedIsNotHealthy(t *testing.T) {
	dir := cases.Copy(t, "llama")
	s := serveFolder(t, dir, nil, Options{})
	assert.Equal(t, http.StatusOK, call(t.Context(), s, healthPath, "").Code)
	require.NoError(t, os.Truncate(filepath.Join(dir, "model.safetensors"), 9))
	assert.Equal(t, http.StatusServiceUnavailable, call(t.Context(), s, healthPath, "").Code)
}

func TestAnOperatorSeesEachModelAndWhyARequestWasRefused(t *testing.T) {
	var log bytes.Buffer
	s := newServer(t, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	described := mustCall[modelDescription](t, s, modelsPath+"/chat", "")
	assert.Equal(t, s.models["chat"].decoder.Info().Context, described.Context)
	assert.NotEmpty(t, described.Kernel)
	assert.Contains(t, call(t.Context(), s, "/metrics", "").Body.String(), "packmul_build_info{version=")

	for members, reason := range map[string]string{
		`"temperature": 3`:                            "temperature must be from 0 to 2",
		`"secret": 1`:                                 "(another field) is not supported",
		`"tool_choice": "secret"`:                     "tool_choice is",
		`"chat_template_kwargs": {"tools": "secret"}`: "the variable",

		`"response_format": {"type": "json_schema",
			"json_schema": {"schema": {"pattern": "(secret"}}}`: "the Schema is refused",
	} {
		call(t.Context(), s, chatPath, "{"+hello+", "+members+"}")
		assert.Contains(t, log.String(), `reason="`+reason+`"`)
	}
	assert.NotContains(t, log.String(), "secret")
}
