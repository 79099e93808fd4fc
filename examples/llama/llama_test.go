package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

var small = checkpoint.LlamaShape{Blocks: 2, Width: 24, Hidden: 40, Heads: 6, KVHeads: 2, Vocabulary: 300, Type: tensor.Float16}

func save(t testing.TB, g checkpoint.GGUF) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, atomicfile.Write(path, g.Write))
	return path
}

func llama(args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	err = run(args, &out, &log)
	return out.String(), log.String(), err
}

func TestOnceUponATime(t *testing.T) {
	want, err := os.ReadFile(testkit.Shared(t, "stories/once-upon-a-time.txt"))
	require.NoError(t, err)
	got, log, err := llama("-model", testkit.Shared(t, "stories/stories260K-f32.gguf"), "-prompt", "Once upon a time", "-n", "196", "-ctx", "512")
	require.NoError(t, err)
	assert.Equal(t, string(want), got)
	t.Log(log)
}

func promptsFile(t *testing.T, lines []cases.Line) string {
	var content []byte
	for _, line := range lines {
		encoded, err := json.Marshal(line)
		require.NoError(t, err)
		content = append(append(content, encoded...), "\r\n"...)
	}
	return testkit.Write(t, t.TempDir(), "prompts.jsonl", content)
}

func TestModelsMatchTransformers(t *testing.T) {
	names := []string{"qwen2", "llama-biased", "llama3-gguf", "llama2", "llama3", "qwen3"}
	if testing.Short() {
		names = names[:4]
	}
	cases.Each(t, names, func(t *testing.T, dir string, expected []cases.Line) {
		tokens := map[bool]string{true: "12", false: "16"}[strings.Contains(dir, "testdata")]
		for _, flags := range []string{"-parallel 3 -threads 3", "-threads 1 -packed " + filepath.Join(t.TempDir(), "packed")} {
			out, log, err := llama(append(strings.Fields(flags), "-model", dir, "-n", tokens, "-prompts", promptsFile(t, expected))...)
			require.NoError(t, err)
			assert.Contains(t, log, "requests/s")
			got := cases.Parse[cases.Line](t, out)
			require.Len(t, got, len(expected))
			for i, want := range expected {
				assert.Equal(t, [2][]int{want.PromptIDs, want.IDs}, [2][]int{got[i].PromptIDs, got[i].IDs}, want.Prompt)
			}
		}
	})
}

func TestPackedFileFollowsItsWeights(t *testing.T) {
	g, dir := checkpoint.Llama(small), t.TempDir()
	model, packed := testkit.Write(t, dir, "m.gguf", g.Bytes()), filepath.Join(dir, "packed")
	check := func(writes bool) {
		t.Helper()
		want, _, err := llama("-model", model, "-prompt", "abc", "-n", "9")
		require.NoError(t, err)
		got, log, err := llama("-model", model, "-prompt", "abc", "-n", "9", "-packed", packed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, writes, strings.Contains(log, "writing"))
	}
	check(true)
	check(false)
	require.NoError(t, os.Chtimes(model, time.Time{}, time.Unix(1e9, 0)))
	check(false)
	g.Tensors[2].Data[1] ^= 0x80
	testkit.Write(t, dir, "m.gguf", g.Bytes())
	require.NoError(t, os.Chtimes(model, time.Time{}, time.Unix(1e9, 0)))
	check(true)
	_, _, err := llama("-model", model, "-packed", model)
	require.ErrorContains(t, err, "not a file of packed layers")
	check(false)
}

func TestPackedFilesOfEachReleaseOpen(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testkit.Root(t), "testdata", "release", "*", "qwen2.packed"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	args := []string{"-model", cases.Dir(t, "qwen2"), "-prompt", "Once", "-n", "9"}
	want, _, err := llama(args...)
	require.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		got, log, err := llama(append(args, "-packed", testkit.Write(t, t.TempDir(), "packed", content))...)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		if strings.HasPrefix(filepath.Base(filepath.Dir(path)), "2026") {
			assert.Contains(t, log, "writing", "the file is made again from its checkpoint")
		}
		file, err := linear.Open(path)
		require.NoError(t, err)
		for _, name := range file.Names() {
			layer, err := file.Layer(name, nil)
			require.NoError(t, err)
			layer.Close()
		}
		file.Close()
	}
}

func TestASeedKeepsItsText(t *testing.T) {
	for seed, want := range map[string]string{
		"0": "Once upon a time, there was a little 3 year old\n", "7": "Once upon a time, there was a cat named Tim. Tim loved\n",
	} {
		got, _, err := llama("-model", testkit.Shared(t, "stories/stories260K-f32.gguf"), "-n", "16", "-temp", "1", "-seed", seed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestBadPromptsAreNamedBeforeAnyRuns(t *testing.T) {
	for line, want := range map[string]string{"plain text": "not of the form", `{"text": "a"}`: "not of the form", `{"prompt": "zzzzzzzzz"}`: "raise -ctx"} {
		prompts := testkit.Write(t, t.TempDir(), "p", []byte(`{"prompt": "a"}`+"\n\n"+line))
		out, _, err := llama("-model", save(t, checkpoint.Llama(small)), "-ctx", "8", "-prompts", prompts)
		require.ErrorContains(t, err, "line 3: ")
		require.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}

func TestKnownFaultyVocabularies(t *testing.T) {
	out, _, err := llama("-model", testkit.Shared(t, "faults/added-token.gguf"), "-prompt", "[x]", "-n", "1")
	require.NoError(t, err)
	assert.Equal(t, "[x]Y\n", out)
	_, log, err := llama("-model", testkit.Shared(t, "faults/no-bytes.gguf"), "-prompt", "🦙", "-n", "1")
	require.NoError(t, err)
	assert.Contains(t, log, "prompt: 2 tokens")
}

func TestBenchTable(t *testing.T) {
	out, log, err := llama(append(strings.Fields("-bench -r 2 -p 5,7 -n 3 -d 0,4 -parallel 2 -model"), save(t, checkpoint.Llama(small)))...)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)\| pp5 \|.*\| pp7 \|.*\| tg3 × 2 \|.*\| pp5 @ d4 \|`, out)
	assert.Contains(t, log, "guesses were right")
}

func TestFoldersThatCannotRunAreRefusedByName(t *testing.T) {
	for _, c := range [][3]string{
		{`"qwen2"`, `"gemma"`, "gemma"}, {`"default"`, `"yarn"`, "yarn"}, {`"silu"`, `"mish"`, "mish"}, {"{", `{"quantization_config": {},`, "quantized"},
		{`"qwen2"`, `"llama"`, "layer_types"},
	} {
		_, _, err := llama("-model", cases.Changed(t, "qwen2", "config.json", c[0], c[1]), "-prompt", "a")
		assert.ErrorContains(t, err, c[2])
	}
}

func TestOutputStaysText(t *testing.T) {
	out, _, err := llama("-model", save(t, checkpoint.Llama(small)), "-prompt", "é\x1b[2J\u009b", "-n", "0")
	require.NoError(t, err)
	assert.Equal(t, `é\x1b[2J\u009b`+"\n", out)
}

func TestOtherFieldsOfAPromptAreNamed(t *testing.T) {
	prompts := testkit.Write(t, t.TempDir(), "p", []byte(`{"prompt": "a", "max_tokens": 2, "stop": ["b"]}`))
	_, log, err := llama("-model", save(t, checkpoint.Llama(small)), "-n", "1", "-prompts", prompts)
	require.NoError(t, err)
	assert.Contains(t, log, `ignored: ["max_tokens" "stop"]`)
}

func TestSamplingAndLimits(t *testing.T) {
	path := save(t, checkpoint.Llama(small))
	text := func(flags string) string {
		out, _, err := llama(append(strings.Fields("-prompt abc -n 20 "+flags), "-model", path)...)
		require.NoError(t, err)
		return out
	}
	assert.Equal(t, text("-temp 1 -seed 1"), text("-temp 1 -seed 1 -cpu-strict 1 -threads 1 -threads-batch 1 -reserve -poll 0 -prio low"))
	assert.Equal(t, text(""), text("-threads -1 -cpu-range 0- -cpu-mask 0x0"))
	assert.NotEqual(t, text("-temp 1 -seed 1"), text("-temp 1 -seed 2"))
	assert.Equal(t, "abc\n", text("-n 0"))

	_, log, err := llama("-model", path, "-ctx", "4", "-n", "-1")
	require.NoError(t, err)
	assert.Contains(t, log, "context of 4 tokens is full")
	_, _, err = llama("-model", path, "-ctx", "4", "-prompt", "zzzzz")
	require.ErrorContains(t, err, "raise -ctx")
}

func TestModelsThatCannotRunAreRefusedByName(t *testing.T) {
	set := func(key string, value checkpoint.Value) func(*checkpoint.GGUF) {
		return func(g *checkpoint.GGUF) { g.Metadata[key] = value }
	}
	for want, change := range map[string]func(*checkpoint.GGUF){
		`"gemma"`:            set("general.architecture", checkpoint.One("gemma")),
		"attn_factor":        set("llama.rope.scaling.attn_factor", checkpoint.One[float32](2)),
		"attention.causal":   set("llama.attention.causal", checkpoint.One(false)),
		`"gpt2"`:             set("tokenizer.ggml.model", checkpoint.One("gpt2")),
		`"yarn"`:             set("llama.rope.scaling.type", checkpoint.One("yarn")),
		"mixture of experts": set("llama.expert_count", checkpoint.One(uint32(8))),
		"head_count is 0":    set("llama.attention.head_count", checkpoint.One(uint32(0))),
		"4 KV heads":         set("llama.attention.head_count_kv", checkpoint.One(uint32(4))),
		"sizes give":         set("llama.feed_forward_length", checkpoint.One(uint32(41))),
		"1 scores":           set("tokenizer.ggml.scores", checkpoint.List[float32](0)),
		`"Q8_0"`:             func(g *checkpoint.GGUF) { g.Tensors[2].Type = "Q8_0" },
		`"output.bias"`: func(g *checkpoint.GGUF) {
			g.Tensors = append(g.Tensors, checkpoint.Of("output.bias", tensor.New(tensor.Float32, 1, 300), 300))
		},
		`"blk.1.ffn_down.weigh`: func(g *checkpoint.GGUF) { g.Tensors = g.Tensors[:len(g.Tensors)-1] },
	} {
		g := checkpoint.Llama(small)
		change(&g)
		out, _, err := llama("-model", save(t, g))
		require.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}
