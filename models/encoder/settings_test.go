package encoder

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
)

func TestEachWayToLimitTokensIsFollowed(t *testing.T) {
	const name, text = "nomic-bert", "once upon a time, the layer's weights were packed once"
	want := mustEmbed(t, mustOpen(t, cases.Dir(t, name), &Options{MaxTokens: 5}), text)
	require.NotEqual(t, want, mustEmbed(t, mustOpen(t, cases.Dir(t, name), nil), text))
	for _, setting := range []string{
		`"max_seq_length": 5`, `"tokenizer_args": {"model_max_length": 5}, "max_seq_length": 9`,
		`"processor_kwargs": {"model_max_length": 5}`,
		`"processing_kwargs": {"text": {"max_length": 5, "truncation": true}}`,
	} {
		m := mustOpen(t, cases.Changed(t, name, "sentence_bert_config.json", "{", "{"+setting+","), nil)
		assert.Equal(t, want, mustEmbed(t, m, text), setting)
	}
}

func TestOlderSettingsAreFollowed(t *testing.T) {
	const name = "nomic-bert"
	want := mustEmbed(t, mustOpen(t, cases.Dir(t, name), nil), "once </s>")
	assert.Equal(t, want, mustEmbed(t, mustOpen(t,
		cases.Changed(t, name, "sentence_bert_config.json", "{", `{"do_lower_case": true,`), nil), "ONCE </s>"))
	assert.Equal(t, want,
		mustEmbed(t, mustOpen(t, cases.Changed(t, name, "config.json", `"hidden_size"`, `"n_embd"`), nil), "once </s>"))
	assert.Equal(t, want[0][:4], mustEmbed(t, mustOpen(t, cases.Dir(t, name), &Options{Dimensions: 4}), "once </s>")[0])

	older := cases.Changed(t, name, "1_Pooling/config.json", `"pooling_mode": "mean"`,
		`"pooling_mode_mean_tokens": true, "pooling_mode_max_tokens": true`)
	assert.Equal(t, want[0], mustEmbed(t, mustOpen(t, older, nil), "once </s>")[0][16:])
}

func TestWhatCannotBeFollowedIsRefusedByName(t *testing.T) {
	for _, c := range [][5]string{
		{"roberta", "config.json", `"num_hidden_layers": 2`, `"num_hidden_layers": 1`, "num_hidden_layers"},
		{"roberta", "config.json", `"is_decoder": false`, `"is_decoder": true`, "is_decoder"},
		{
			"roberta", "config.json", `"max_position_embeddings": 256`,
			`"max_position_embeddings": 300`, "position embeddings",
		},
		{"roberta", "config.json", "{", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
		{"nomic-bert", "config.json", "{", `{"prenorm": true,`, "prenorm"},
		{"nomic-bert", "1_Pooling/config.json", `"mean"`, `"median"`, "median"},
		{"nomic-bert", "modules.json", `"1_Pooling"`, `"../x"`, "outside"},
		{"nomic-bert", "modules.json", `.Pooling"`, `.LSTM"`, "LSTM"},
		{"nomic-bert", "sentence_bert_config.json", "{", `{"config_args": {"hidden_act": "relu"},`, "config_args"},
		{"nomic-bert", "sentence_bert_config.json", `"text"`, `"message"`, "message"},
		{
			"nomic-bert", "sentence_bert_config.json", "{",
			`{"processing_kwargs": {"text": {"add_special_tokens": false}},`, "add_special_tokens",
		},
		{"bert-poolings", "config_sentence_transformers.json", `: "other"`, `: "none"`, "default_prompt_name"},
		{"embedding-gemma", "3_Dense/config.json", "Tanh", "Mish", "Mish"},
		{"gpt2", "config.json", "{", "{", "chat_template"},
		{"gte", "config.json", "{", `{"logn_attention_scale": true,`, "logn_attention_scale"},
		{"deberta", "config.json", "{", `{"conv_kernel_size": 3,`, "conv_kernel_size"},
	} {
		_, err := Open(cases.Changed(t, c[0], c[1], c[2], c[3]), nil)
		assert.ErrorContains(t, err, c[4])
	}
	for want, opts := range map[string]*Options{
		"at most 254": {MaxTokens: 255}, "16 dimensions": {Dimensions: 17}, "negative": {Dimensions: -1},
	} {
		_, err := Open(cases.Dir(t, "roberta"), opts)
		assert.ErrorContains(t, err, want)
	}
	m := mustOpen(t, cases.Dir(t, "roberta"), nil)
	_, err := m.Rerank(t.Context(), "a", []string{"b"})
	assert.ErrorContains(t, err, "cross-encoder")
	_, err = m.Classify(t.Context(), []string{"b"})
	assert.ErrorContains(t, err, "no classifier")
}

// The fixture's linear factor and base are those that NTK scaling by 4 makes of a base of 100.
func TestGTEsFirstFoldersGiveTheSameVectors(t *testing.T) {
	dir := cases.Copy(t, "gte")
	testkit.Write(t, dir, "config.json", []byte(`{"model_type": "new", "hidden_size": 16, "intermediate_size": 24,
		"num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 80, "max_position_embeddings": 256,
		"auto_map": {"AutoConfig": "Alibaba-NLP/new-impl--configuration.NewConfig",
			"AutoModel": "Alibaba-NLP/new-impl--modeling.NewModel"},
		"position_embedding_type": "rope", "rope_theta": 100, "rope_scaling": {"type": "ntk", "factor": 4}}`))
	const text = "once upon a time the weights were packed"
	want := mustEmbed(t, mustOpen(t, cases.Dir(t, "gte"), nil), text)
	assert.InDeltaSlice(t, want[0], mustEmbed(t, mustOpen(t, dir, nil), text)[0], 1e-6)
}

func FuzzSettings(f *testing.F) {
	source := cases.Dir(f, "embedding-gemma")
	files := []string{
		"config.json", "modules.json", "sentence_bert_config.json",
		"config_sentence_transformers.json", "1_Pooling/config.json", "3_Dense/config.json",
	}
	for i, name := range files {
		content, err := os.ReadFile(filepath.Join(source, name))
		require.NoError(f, err)
		f.Add(uint(i), content)
	}
	f.Fuzz(func(t *testing.T, file uint, content []byte) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
		testkit.Write(t, dir, files[file%uint(len(files))], content)
		m, err := Open(dir, nil)
		if err != nil {
			return
		}
		vector, err := m.EmbedQuery(t.Context(), "once upon a time")
		assert.True(t, err != nil || len(vector) == m.Info().Dimensions)
		assert.NoError(t, m.Close())
	})
}
