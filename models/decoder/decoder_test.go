package decoder

import (
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

var greedy = &Sampling{}

func mustOpen(t testing.TB, dir string, opts *Options) *Model {
	m, err := Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func mustGenerate(t testing.TB, m *Model, r Request) Result {
	result, err := m.Generate(t.Context(), r)
	require.NoError(t, err)
	return result
}

// bytesFor returns the budget that holds so many tokens of a model.
func bytesFor(t *testing.T, dir string, tokens int) int64 {
	return mustOpen(t, dir, nil).runner.Budget.Cost(tokens)
}

func logitsAfter(t *testing.T, m *Model, chunks ...[]int) []float32 {
	state, err := m.weights.NewState(tensor.Float32)
	require.NoError(t, err)
	defer state.Close()
	state.IsLong = m.weights.IsLong(len(slices.Concat(chunks...)))
	pass := transformer.Pass{Model: m.weights}
	var logits tensor.Matrix
	for _, tokens := range chunks {
		logits, err = pass.Run([]transformer.Sequence{{Tokens: tokens,
			State: state, From: len(tokens) - 1, To: len(tokens)}}, pool.Default())
		require.NoError(t, err)
	}
	return transformer.Row(logits, 0)
}

func TestFixturesGiveTransformersLogits(t *testing.T) {
	names := []string{
		"llama", "mistral", "qwen2-window", "qwen3-heads", "gemma3", "phi3",
		"phi3-longrope", "gpt2", "qwen2-gguf", "qwen3-gguf",
	}
	names = append(names, cases.Recent...)
	cases.Each(t, names, func(t *testing.T, dir string, expected []cases.Line) {
		packed := filepath.Join(t.TempDir(), "packed")
		for _, opts := range []*Options{{Packed: packed}, {Packed: packed}} {
			m := mustOpen(t, dir, opts)
			for _, want := range expected {
				got := mustGenerate(t, m, Request{Prompt: want.Prompt, MaxTokens: len(want.IDs), IgnoreEnd: true})
				require.Equal(t, want.PromptIDs, got.PromptIDs)
				assert.Equal(t, want.IDs, got.IDs)
				assert.InDeltaSlice(t, want.LogProbs, got.LogProbs, 1e-4)
				assert.InDeltaSlice(t, want.Logits, logitsAfter(t, m, want.PromptIDs), 1e-4)
			}
		}
	})
}

func TestFixturesGiveTheSameLogitsInAnyChunksAndOnEveryCPU(t *testing.T) {
	t.Setenv("PACKMUL_BACKEND", "fallback")
	m := mustOpen(t, cases.Dir(t, "qwen2"), nil)
	tokens := make([]int, 552)
	for i := range tokens {
		tokens[i] = i * 37 % m.weights.Vocabulary
	}
	want := logitsAfter(t, m, tokens)
	for _, size := range []int{3, 300} {
		require.Equal(t, want, logitsAfter(t, m, slices.Collect(slices.Chunk(tokens, size))...), "in chunks of %d",
			size)
	}
	if level, _ := isa.Selected(); level == isa.Portable {
		t.Skip("the portable kernel does not promise the others' bits")
	}
	assert.Equal(t, "2dc0103d330e86cd", fmt.Sprintf("%.8x", sha256.Sum256(checkpoint.Encode(want))))
}

func TestACheckpointsOwnHeadComesFirst(t *testing.T) {
	request := Request{Prompt: "Once", MaxTokens: 6}
	tied := cases.Changed(t, "mistral", "config.json", `"tie_word_embeddings": false`, `"tie_word_embeddings": true`)
	assert.Equal(t, mustGenerate(t, mustOpen(t, cases.Dir(t, "mistral"), nil), request).IDs,
		mustGenerate(t, mustOpen(t, tied, nil), request).IDs)
}

func TestOnlyAPromptWithATokenThatHasNoEmbeddingIsRefused(t *testing.T) {
	m := mustOpen(t, cases.Changed(t, "mistral", "tokenizer_config.json", `"<pad>"`, `"<new>"`), nil)
	mustGenerate(t, m, Request{Prompt: "Once", MaxTokens: 2})
	_, err := m.Generate(t.Context(), Request{Prompt: "Once<new>"})
	assert.ErrorContains(t, err, "embeddings only for")
}

func TestTheFoldersDefaultsAreFollowed(t *testing.T) {
	const name = "mistral"
	plain := mustOpen(t, cases.Dir(t, name), nil)
	request := Request{Prompt: "Once", MaxTokens: 30, Seed: 5, IgnoreEnd: true}
	usual := mustGenerate(t, plain, request).IDs
	for settings, sampling := range map[string]Sampling{
		`"repetition_penalty": 3, "temperature": 5`:          {RepetitionPenalty: 3},
		`"do_sample": true, "temperature": 5, "top_p": 0.75`: {Temperature: 5, TopK: 50, TopP: 0.75},
	} {
		got := mustGenerate(t,
			mustOpen(t, cases.Changed(t, name, "generation_config.json", "{", "{"+settings+","), nil), request).IDs
		own := request
		own.Sampling = &sampling
		assert.Equal(t, mustGenerate(t, plain, own).IDs, got)
		assert.NotEqual(t, usual, got)
	}
	last := slices.IndexFunc(usual, func(id int) bool { return id > 3 })
	ending := cases.Changed(t, name, "tokenizer_config.json", `"eos_token": "</s>"`,
		fmt.Sprintf(`"eos_token": %q`, plain.words.Token(usual[last])))
	got := mustGenerate(t, mustOpen(t, ending, nil), Request{PromptIDs: mustGenerate(t, plain, request).PromptIDs})
	assert.Equal(t, usual[:last+1], got.IDs)
	assert.Equal(t, EndToken, got.Ending)

	beams := mustOpen(t, cases.Changed(t, name, "generation_config.json", "{", `{"num_beams": 4,`), nil)
	_, err := beams.Generate(t.Context(), request)
	assert.ErrorContains(t, err, "num_beams")
	request.Sampling = greedy
	assert.Equal(t, usual, mustGenerate(t, beams, request).IDs)
}

func TestWhatCannotBeFollowedIsRefusedByName(t *testing.T) {
	for _, c := range [][4]string{
		{"llama", "{", `{"sliding_window": 4,`, "sliding_window"}, {"llama", "{", `{"is_causal": false,`, "is_causal"},
		{"llama", `"rope_theta": 100.0`, `"rope_theta": 0`, "rope_theta"},
		{"llama", `"llama3"`, `"dynamic"`, "dynamic"},
		{"llama", "{", `{"quantization_config": {"bits": 4},`, "in F32, F16 or BF16"},
		{"llama", `"hidden_size": 16`, `"hidden_size": "16"`, "hidden_size"},
		{"gemma3", `"attn_logit_softcapping": null`, `"attn_logit_softcapping": 30`, "attn_logit_softcapping"},
		{
			"gpt2", `"scale_attn_by_inverse_layer_idx": false`,
			`"scale_attn_by_inverse_layer_idx": true`, "inverse_layer_idx",
		},
		{"roberta", "{", "{", "package encoder"},
		{"qwen3.5", `"text_config": {`, `"text_config": {"clip_qkv": 4,`, "clip_qkv"},
		{"qwen3.5", `"text_config": {`, `"text_config": {"quantization_config": {"bits": 4},`, "in F32, F16 or BF16"},
		{"qwen3.5", `"linear_attention"`, `"chunked_attention"`, "layer_types"},
		{"gemma4", `"gemma4_text"`, `"gemma3n_text"`, "model_type"},
		{"qwen3-moe", `"num_experts_per_tok": `, `"num_experts_per_tok": 10`, "num_experts_per_tok"},
		{"phi4-mini", `"long_factor": [`, `"long_factor": [1,`, "long_factor"},
		{"smollm3", `"no_rope_layers": [`, `"no_rope_layers": [], "unused": [`, "no_rope_layers"},
	} {
		_, err := Open(cases.Changed(t, c[0], "config.json", c[1], c[2]), nil)
		assert.ErrorContains(t, err, c[3])
	}
	others := filepath.Join(t.TempDir(), "layers")
	layer, err := linear.New(tensor.New(tensor.Float32, 2, 2), nil, nil)
	require.NoError(t, err)
	require.NoError(t, linear.Save(others, map[string]*linear.Layer{"a": layer}, nil))
	for want, opts := range map[string]*Options{
		"another vocabulary": {Draft: cases.Dir(t, "qwen3-heads")},
		"at most 256":        {Context: 257}, "CacheBytes of 1": {CacheBytes: 1}, "packmul pack": {Packed: others},
	} {
		_, err := Open(cases.Dir(t, "gpt2"), opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadRequestsAreRefusedAtOnce(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "llama"), &Options{
		Context:    1000,
		CacheBytes: bytesFor(t, cases.Dir(t, "llama"), 512),
	})
	for want, r := range map[string]Request{
		"only one of": {Prompt: "a", PromptIDs: []int{1}}, "MaxTokens": {MaxTokens: -1},
		"stop strings": {Stop: []string{""}},
		"TopP":         {Sampling: &Sampling{TopP: 2}},
		"negative":     {Sampling: &Sampling{Temperature: float32(math.NaN())}}, "token -1": {PromptIDs: []int{-1}},
		"raise CacheBytes": {Prompt: "a", MaxTokens: 600}, "too long": {Prompt: strings.Repeat("a ", 8<<20)},
		"role": {Messages: []Message{{Role: "user</s>", Content: "a"}}},
	} {
		_, err := m.Generate(t.Context(), r)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, ContextFull, mustGenerate(t, m, Request{IgnoreEnd: true}).Ending)
	_, err := new(Model).Generate(t.Context(), Request{})
	assert.ErrorContains(t, err, "decoder.Open")
}

func TestStopStringsSpanTokensAndNeverShow(t *testing.T) {
	m := mustOpen(t, cases.Dir(t, "llama"), nil)
	request := Request{Prompt: "Once", MaxTokens: 60, IgnoreEnd: true, Seed: 1, Sampling: &Sampling{Temperature: 3}}
	whole := mustGenerate(t, m, request).Text
	for start := range 30 {
		stop := whole[start : start+1+start%9]
		request.Stop = []string{whole[:4] + "never", stop}
		var streamed string
		var result *Result
		for token, err := range m.Stream(t.Context(), request) {
			require.NoError(t, err)
			streamed, result = streamed+token.Text, token.Result
		}
		assert.Equal(t, whole[:strings.Index(whole, stop)], streamed)
		assert.Equal(t, streamed, result.Text)
		assert.Equal(t, StopString, result.Ending)
	}
}

func FuzzSettings(f *testing.F) {
	names := []string{"llama", "qwen2-window", "gemma3", "phi3-longrope", "gpt2"}
	files := []string{"config.json", "generation_config.json"}
	for i := range len(names) * len(files) {
		content, err := os.ReadFile(filepath.Join(cases.Dir(f, names[i%len(names)]), files[i%len(files)]))
		require.NoError(f, err)
		f.Add(uint8(i), content)
	}
	f.Fuzz(func(t *testing.T, i uint8, content []byte) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(cases.Dir(t, names[int(i)%len(names)]))))
		testkit.Write(t, dir, files[int(i)%len(files)], content)
		m, err := Open(dir, nil)
		if err != nil {
			return
		}
		result, err := m.Generate(t.Context(), Request{Prompt: "a", MaxTokens: 3})
		assert.True(t, err != nil || len(result.IDs) > 0)
		assert.NoError(t, m.Close())
	})
}
