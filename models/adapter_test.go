package models_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/tensor"
)

func withAdapter(t *testing.T, name string) (dir string, want cases.Line) {
	dir = copyOf(t, cases.Dir(t, name), cases.Dir(t, "adapters/"+name))
	return dir, cases.Parse[cases.Line](t, string(read(t, dir, "expected.jsonl")))[0]
}

func TestFixturesWithAnAdapterGivePeftsResults(t *testing.T) {
	for _, name := range []string{"llama", "gemma3", "gpt2"} {
		dir, want := withAdapter(t, name)
		opts := &decoder.Options{Packed: filepath.Join(t.TempDir(), "packed")}
		openDecoder(t, cases.Dir(t, name), opts) // whose packed file must not serve
		for range 2 {
			got := generate(t, openDecoder(t, dir, opts),
				decoder.Request{PromptIDs: want.PromptIDs, MaxTokens: 1, Sampling: greedy})
			assert.Equal(t, want.IDs, got.IDs, name)
			assert.InDeltaSlice(t, want.LogProbs, got.LogProbs, 2e-5, name)
		}
	}
	dir, want := withAdapter(t, "distilbert-classifier")
	logits, err := openEncoder(t, dir, nil).Classify(t.Context(), []string{want.Text})
	require.NoError(t, err)
	assert.InDeltaSlice(t, want.Logits, logits[0], 2e-5)
}

func TestAnAdapterBesideAnEmbeddingModelIsMerged(t *testing.T) {
	const stem = "base_model.model.encoder.layer.0.attention.self.value.lora_"
	a, b := make([]float32, 32), make([]float32, 32)
	for i := range a {
		a[i], b[i] = 0.5-float32(i%2), float32(i%3-1)/2
	}
	dir := copyOf(t, cases.Dir(t, "bert"))
	testkit.Write(t, dir, "adapter_config.json",
		[]byte(`{"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["value"]}`))
	testkit.Write(t, dir, "adapter_model.safetensors", checkpoint.Safetensors(0,
		checkpoint.Of(stem+"A.weight", tensor.Of(1, 32, a)), checkpoint.Of(stem+"B.weight", tensor.Of(32, 1, b))))
	got := embed(t, openEncoder(t, dir, nil), "Rain falls on the harbour.")
	assert.InDeltaSlice(t, []float32{0.0022, 0.1597, -0.0164}, got[:3], 1e-4)
}

func TestAnAdaptersScaleIsPartOfItsPackedFile(t *testing.T) {
	dir, _ := withAdapter(t, "gemma3")
	request := decoder.Request{Prompt: sentence, MaxTokens: 1, Sampling: greedy}
	opts := &decoder.Options{Packed: filepath.Join(t.TempDir(), "packed")}
	before := generate(t, openDecoder(t, dir, opts), request).LogProbs
	changed := bytes.Replace(read(t, dir, "adapter_config.json"),
		[]byte(`"lora_alpha": 2`), []byte(`"lora_alpha": 5`), 1)
	testkit.Write(t, dir, "adapter_config.json", changed)
	assert.NotEqual(t, before, generate(t, openDecoder(t, dir, opts), request).LogProbs)
}

func TestOtherAdaptersAreRefusedByName(t *testing.T) {
	for _, c := range [][3]string{
		{`"LORA"`, `"IA3"`, "IA3"},
		{`"use_dora": false`, `"use_dora": true`, "use_dora"},
		{`"init_lora_weights": true`, `"init_lora_weights": "pissa"`, "pissa"},
		{`"layer_replication": null`, `"layer_replication": [[0, 1]]`, "layer_replication"},
		{`"r": 1`, `"r": 2`, "its r is 2"},
		{`"c_attn"`, `"other"`, "target_modules"},
	} {
		dir, _ := withAdapter(t, "gpt2")
		testkit.Write(t, dir, "adapter_config.json",
			bytes.Replace(read(t, dir, "adapter_config.json"), []byte(c[0]), []byte(c[1]), 1))
		_, err := decoder.Open(dir, nil)
		assert.ErrorContains(t, err, c[2])
	}
	_, err := decoder.Open(cases.Dir(t, "adapters/gpt2"), nil)
	assert.ErrorContains(t, err, `only an adapter, for the model "gpt2"`)
	_, err = encoder.Open(cases.Dir(t, "adapters/distilbert-classifier"), nil)
	assert.ErrorContains(t, err, "only an adapter")
}

func FuzzAdapterSettings(f *testing.F) {
	f.Add([]byte(`{"r": 1, "target_modules": "all-linear", "rank_pattern": {"c_attn": 1}, "layers_to_transform": 1}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		dir, _ := withAdapter(t, "gpt2")
		testkit.Write(t, dir, "adapter_config.json", content)
		m, err := decoder.Open(dir, nil)
		assert.True(t, err != nil || m.Close() == nil)
	})
}
