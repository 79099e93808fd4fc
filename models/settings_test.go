package models_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/tokenizer"
	"github.com/packmul/packmul/tensor"
)

func TestXLMRMayPadWithTokenZero(t *testing.T) {
	dir := cases.Changed(t, "xlm-roberta", "config.json", `"pad_token_id": 1`, `"pad_token_id": 0`)
	assert.InDeltaSlice(t, []float32{-0.35992, 0.43975, 0.46340},
		embed(t, openEncoder(t, dir, nil), sentence)[:3], 1e-4)
}

func TestAModelsOwnCodeIsRefusedUnlessItIsKnown(t *testing.T) {
	for _, c := range [][4]string{
		{"qwen3-embedding", "config.json", "{", `{"auto_map": {"AutoModel": "modeling_qwen.Qwen2Model"},`},
		{
			"qwen3-embedding", "tokenizer_config.json", "{",
			`{"auto_map": {"AutoTokenizer": ["tokenization.Own", null]},`,
		},
	} {
		_, err := encoder.Open(cases.Changed(t, c[0], c[1], c[2], c[3]), nil)
		assert.ErrorContains(t, err, "auto_map")
	}
	known := `{"auto_map": {"AutoModel": "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel"},`
	openEncoder(t, cases.Changed(t, "nomic-bert", "config.json", "{", known), nil)
	arctic := `{"auto_map": {"AutoConfig": "configuration_hf_alibaba_nlp_gte.GteConfig",
		"AutoModel": "modeling_hf_alibaba_nlp_gte.GteModel"}, "logn_attention_clip1": false, "pack_qkv": true,
		"matryoshka_dimensions": [256], "unpad_inputs": "true", "use_memory_efficient_attention": "true",
		"position_embedding_type": "rope", "layer_norm_type": "layer_norm", "rope_scaling": null,`
	assert.Equal(t, embed(t, openEncoder(t, cases.Dir(t, "gte"), nil), sentence),
		embed(t, openEncoder(t, cases.Changed(t, "gte", "config.json", "{", arctic), nil), sentence))
	_, err := encoder.Open(cases.Changed(t, "nomic-bert", "modules.json", `"sentence_transformers.`, `"custom_st.`),
		nil)
	assert.ErrorContains(t, err, "custom_st")
}

func TestEachOldNameOfTheModulesSettingsIsFollowed(t *testing.T) {
	want := embed(t, openEncoder(t, cases.Dir(t, "nomic-bert"), &encoder.Options{MaxTokens: 4}), sentence)
	for _, name := range []string{"roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"} {
		dir := copyOf(t, cases.Dir(t, "nomic-bert"))
		require.NoError(t, os.Remove(filepath.Join(dir, "sentence_bert_config.json")))
		testkit.Write(t, dir, "sentence_"+name+"_config.json", []byte(`{"max_seq_length": 4}`))
		assert.Equal(t, want, embed(t, openEncoder(t, dir, nil), sentence), name)
	}
}

func TestACallThatWantsAnotherHeadNamesTheModels(t *testing.T) {
	const name, class = "distilbert-classifier", "DistilBertForMultipleChoice"
	m := openEncoder(t, cases.Changed(t, name, "config.json", "DistilBertForSequenceClassification", class), nil)
	embed(t, m, sentence)
	_, err := m.Classify(t.Context(), []string{sentence})
	assert.ErrorContains(t, err, class)
	_, err = m.Rerank(t.Context(), sentence, []string{sentence})
	assert.ErrorContains(t, err, class)
}

func TestFilesAsPythonWritesThemAreRead(t *testing.T) {
	want := embed(t, openEncoder(t, cases.Dir(t, "mpnet"), nil), sentence)
	dirs := []string{cases.Changed(t, "mpnet", "config.json", "{", `{"a": [-Infinity, NaN, "\" NaN"], "b": Infinity,`)}
	for _, prefix := range []string{"_orig_mod.", "module.", "module._orig_mod."} {
		dirs = append(dirs, cases.Renamed(t, "mpnet", func(name string) string { return prefix + name }))
	}
	named := cases.Changed(t, "mpnet", "config.json", "{", `{"transformers_weights": "own.safetensors",`)
	require.NoError(t, os.Rename(filepath.Join(named, "model.safetensors"), filepath.Join(named, "own.safetensors")))
	testkit.Write(t, named, "model.safetensors", read(t, cases.Dir(t, "roberta"), "model.safetensors"))
	for _, dir := range append(dirs, named) {
		assert.Equal(t, want, embed(t, openEncoder(t, dir, nil), sentence))
	}
}

func TestACharacterThatBPELacksIsDroppedBeforeMerging(t *testing.T) {
	words, err := tokenizer.Open(testkit.Write(t, t.TempDir(), "tokenizer.json", []byte(`{
		"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
		"model": {"type": "BPE", "vocab": {"▁": 0, "a": 1, "b": 2, "▁▁": 3, "ab": 4, "a▁": 5},
			"merges": ["▁ ▁", "a b", "a ▁"]}
	}`)))
	require.NoError(t, err)
	for text, want := range map[string][]int{"aжb": {4}, " ж ": {3}, "aж b": {5, 2}} {
		got, err := words.Encode(text, nil)
		assert.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestATemplateGetsTheEndTokenOfSpecialTokensMap(t *testing.T) {
	dir := cases.Changed(t, "llama", "tokenizer_config.json", `"eos_token": "</s>"`, `"eos_token": "<pad>"`)
	testkit.Write(t, dir, "special_tokens_map.json", []byte(`{"eos_token": "</s>"}`))
	testkit.Write(t, dir, "chat_template.jinja", []byte("{{ eos_token }}"))
	m := openDecoder(t, dir, nil)
	got := generate(t, m, decoder.Request{Messages: []decoder.Message{{Role: "user"}}, MaxTokens: 1})
	require.Len(t, got.PromptIDs, 1)
	assert.Equal(t, "</s>", m.Tokenizer().Token(got.PromptIDs[0]))
}

func TestAStopStringMayBeASpecialTokensText(t *testing.T) {
	m := openDecoder(t, cases.Dir(t, "llama"), nil)
	request := decoder.Request{Prompt: sentence, MaxTokens: 200, IgnoreEnd: true, Seed: 1}
	request.Sampling = &decoder.Sampling{Temperature: 9, TopK: 1000}
	whole := generate(t, m, request)
	at := slices.IndexFunc(whole.IDs, m.Tokenizer().IsSpecial)
	require.Positive(t, at)
	request.Stop = []string{m.Tokenizer().Token(whole.IDs[at])}
	stopped := generate(t, m, request)
	assert.Equal(t, decoder.StopString, stopped.Ending)
	assert.Equal(t, whole.IDs[:at+1], stopped.IDs)
	assert.True(t, strings.HasPrefix(whole.Text, stopped.Text))
}

func TestAGGUFsSamplingIsFollowedOrRefused(t *testing.T) {
	open := func(keys map[string]checkpoint.Value) *decoder.Model {
		shape := checkpoint.LlamaShape{
			Blocks:     1,
			Width:      24,
			Hidden:     40,
			Heads:      6,
			KVHeads:    2,
			Vocabulary: 300,
			Type:       tensor.Float16,
		}
		g := checkpoint.Llama(shape)
		for key, value := range keys {
			g.Metadata["general.sampling."+key] = value
		}
		return openDecoder(t, testkit.Write(t, t.TempDir(), "model.gguf", g.Bytes()), nil)
	}
	request := decoder.Request{Prompt: "abc", MaxTokens: 12, Seed: 3, IgnoreEnd: true}
	got := generate(t, open(map[string]checkpoint.Value{
		"temp": checkpoint.One[float32](2), "top_k": checkpoint.One[int32](20),
		"penalty_repeat": checkpoint.One[float32](1.5),
	}), request)
	_, err := open(map[string]checkpoint.Value{"mirostat": checkpoint.One[int32](2)}).Generate(t.Context(), request)
	assert.ErrorContains(t, err, "mirostat")
	request.Sampling = &decoder.Sampling{Temperature: 2, TopK: 20, RepetitionPenalty: 1.5}
	assert.Equal(t, generate(t, open(nil), request).IDs, got.IDs)
}

func TestAFileThatMustBeConvertedIsNamedWithTheWayToDoThat(t *testing.T) {
	for want, c := range map[string][3]string{
		"pytorch_model.bin is a PyTorch pickle.*save_file": {"embedding-gemma", "2_Dense/model.safetensors",
			"2_Dense/pytorch_model.bin"},
		"spm.model.*save_pretrained": {"deberta", "tokenizer.json", "spm.model"},
	} {
		dir := cases.Copy(t, c[0])
		require.NoError(t, os.Rename(filepath.Join(dir, c[1]), filepath.Join(dir, c[2])))
		_, err := encoder.Open(dir, nil)
		assert.Regexp(t, want, err)
	}
}

func TestAWordBeginsWhereTheTokenizerSplits(t *testing.T) {
	dir := cases.Copy(t, "heads/roberta-entities")
	vocabulary := map[string]int{"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}
	for _, r := range "signed:ĊKARI" {
		vocabulary[string(r)] = len(vocabulary)
	}
	listed, err := json.Marshal(vocabulary)
	require.NoError(t, err)
	testkit.Write(t, dir, "tokenizer.json", fmt.Appendf(nil, `{"model": {"type": "BPE", "vocab": %s, "merges": []},
		"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}}`, listed))
	testkit.Write(t, dir, "tokenizer_config.json", []byte(`{"tokenizer_class": "PreTrainedTokenizerFast"}`))
	var config map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(read(t, dir, "config.json"), &config))
	config["id2label"] = regexp.MustCompile(`: "[^"]*"`).ReplaceAll(config["id2label"], []byte(`: "B-WORD"`))
	text, err := json.Marshal(config)
	require.NoError(t, err)
	testkit.Write(t, dir, "config.json", text)

	const note = "signed:\nKARI"
	found, err := openEncoder(t, dir, nil).Entities(t.Context(), []string{note})
	require.NoError(t, err)
	var words []string
	for _, e := range found[0] {
		words = append(words, note[e.Start:e.End])
	}
	assert.Equal(t, []string{"signed", ":", "KARI"}, words)
}

func TestNoPieceIsOnlyOverlap(t *testing.T) {
	words := openDecoder(t, cases.Dir(t, "qwen2-window"), nil).Tokenizer()
	for limit := 8; limit < 40; limit++ {
		splitter := tokenizer.Splitter{Tokenizer: words, MaxTokens: limit, Overlap: 6}
		pieces, err := splitter.Split(strings.Repeat("The ferry left at nine. Gulls followed it. ", 2) + "\n")
		require.NoError(t, err)
		for i := 1; i < len(pieces); i++ {
			assert.Greater(t, pieces[i].End, pieces[i-1].End, limit)
		}
	}
}
