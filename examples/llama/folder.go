package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/packmul/packmul/examples/internal/folder"
	"github.com/packmul/packmul/examples/internal/tokenizer"
	"github.com/packmul/packmul/weights"
)

var folderNames = naming{"model.layers.%d.", [parts]string{
	embedding: "model.embed_tokens", finalNorm: "model.norm", head: "lm_head",
	attentionNorm: "input_layernorm", query: "self_attn.q_proj", key: "self_attn.k_proj", value: "self_attn.v_proj", attentionOutput: "self_attn.o_proj",
	feedForwardNorm: "post_attention_layernorm", gate: "mlp.gate_proj", up: "mlp.up_proj", down: "mlp.down_proj",
	queryNorm: "self_attn.q_norm", keyNorm: "self_attn.k_norm",
}}

// folderConfig is config.json, as transformers 4 and 5 write it.
type folderConfig struct {
	Type          string    `json:"model_type"`
	Blocks        int       `json:"num_hidden_layers"`
	Width         int       `json:"hidden_size"`
	Hidden        int       `json:"intermediate_size"`
	Heads         int       `json:"num_attention_heads"`
	KVHeads       int       `json:"num_key_value_heads"`
	HeadSize      int       `json:"head_dim"`
	Context       int       `json:"max_position_embeddings"`
	Epsilon       float32   `json:"rms_norm_eps"`
	Activation    string    `json:"hidden_act"`
	Tied          bool      `json:"tie_word_embeddings"`
	AttentionBias bool      `json:"attention_bias"`
	MLPBias       bool      `json:"mlp_bias"`
	Sliding       bool      `json:"use_sliding_window"`
	LayerTypes    []string  `json:"layer_types"`
	Quantization  *struct{} `json:"quantization_config"`

	Theta      float64         `json:"rope_theta"`
	Rotated    float64         `json:"partial_rotary_factor"`
	Scaling    *ropeParameters `json:"rope_scaling"`
	Parameters *ropeParameters `json:"rope_parameters"`
	specialTokens
}

type ropeParameters struct {
	Type     string  `json:"rope_type"`
	OldType  string  `json:"type"`
	Theta    float64 `json:"rope_theta"`
	Rotated  float64 `json:"partial_rotary_factor"`
	Factor   float64 `json:"factor"`
	Low      float64 `json:"low_freq_factor"`
	High     float64 `json:"high_freq_factor"`
	Original float64 `json:"original_max_position_embeddings"`
}

// specialTokens is in generation_config.json too, which has the last word.
type specialTokens struct {
	Begin tokenList `json:"bos_token_id"`
	Ends  tokenList `json:"eos_token_id"`
}

// A tokenList may be written as one number.
type tokenList []int

func (l *tokenList) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	return json.Unmarshal([]byte("["+strings.Trim(string(text), "[]")+"]"), (*[]int)(l))
}

func readFolder(file *weights.File) (*config, error) {
	dir := filepath.Dir(file.Paths()[0])
	f := folderConfig{Epsilon: 1e-6, Activation: "silu", Theta: 10000, Context: 2048}
	if err := folder.ReadJSON(dir, "config.json", &f); errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("this checkpoint names no architecture; use a Llama GGUF, or a Hugging Face folder with its config.json")
	} else if err := cmp.Or(err, folder.ReadOptionalJSON(dir, "generation_config.json", &f.specialTokens), f.refuseOthers()); err != nil {
		return nil, err
	}
	c := &config{
		name: filepath.Base(dir), blocks: f.Blocks, width: f.Width, hidden: f.Hidden, heads: f.Heads, kvHeads: cmp.Or(f.KVHeads, f.Heads),
		headSize: cmp.Or(f.HeadSize, f.Width/max(f.Heads, 1)), trainedContext: f.Context, epsilon: f.Epsilon,
		tied: f.Tied, headNorms: f.Type == "qwen3", biased: f.biased(), names: folderNames, begin: -1, ends: f.Ends,
	}
	// Some folders hold a copy of the tied table, and older ones the frequencies that are computed here.
	c.ignored = func(name string) bool {
		return c.tied && name == "lm_head.weight" || strings.HasSuffix(name, ".rotary_emb.inv_freq")
	}
	if err := c.checkSizes(c.headSize); err != nil {
		return nil, err
	}
	c.setFrequencies(cmp.Or(f.rope().Theta, f.Theta), c.headSize)
	err := f.rope().scale(c.rope.Frequencies)
	if err == nil {
		c.tokenizer, err = tokenizer.FromFolder(dir)
	}
	if err == nil && len(f.Begin) > 0 && f.Begin[0] < c.tokenizer.Size() {
		c.begin = f.Begin[0]
	}
	return c, err
}

func (f *folderConfig) rope() *ropeParameters {
	return cmp.Or(f.Scaling, f.Parameters, &ropeParameters{})
}

func (f *folderConfig) refuseOthers() error {
	switch {
	case f.Type != "llama" && f.Type != "qwen2" && f.Type != "qwen3":
		return fmt.Errorf("the model's model_type is %.40q, and only llama, qwen2 and qwen3 can be run", f.Type)
	case f.Quantization != nil:
		return errors.New("the model is quantized (quantization_config); use one in F32, F16 or BF16")
	case f.Activation != "silu" && f.Activation != "swish":
		return fmt.Errorf("the model's hidden_act is %.40q, and only silu can be run", f.Activation)
	case f.Sliding || slices.ContainsFunc(f.LayerTypes, func(kind string) bool { return kind != "full_attention" }):
		return errors.New("the model attends through a sliding window (use_sliding_window or layer_types), which cannot be run")
	case cmp.Or(f.rope().Rotated, f.Rotated, 1) != 1:
		return errors.New("the model has a partial_rotary_factor, which cannot be run")
	}
	return nil
}

func (f *folderConfig) biased() (biased []part) {
	if f.Type == "qwen2" {
		return []part{query, key, value}
	}
	if f.AttentionBias {
		biased = append(biased, query, key, value, attentionOutput)
	}
	if f.MLPBias {
		biased = append(biased, gate, up, down)
	}
	return biased
}

// scale slows the frequencies whose waves are longer than Llama 3's first context, and blends those between.
func (p *ropeParameters) scale(frequencies []float64) error {
	switch kind := cmp.Or(p.Type, p.OldType, "default"); {
	case kind == "default":
		return nil
	case kind != "llama3":
		return fmt.Errorf("the model uses RoPE scaling of the type %.40q, and only llama3 can be run", kind)
	case !(p.Factor > 0 && p.High >= p.Low && p.Original > 0):
		return errors.New("the model's llama3 RoPE scaling lacks its factors, or its original_max_position_embeddings")
	}
	for i, frequency := range frequencies {
		turns := float64(p.Original * frequency / (2 * math.Pi))
		kept := min(max((turns-p.Low)/(p.High-p.Low), 0), 1)
		frequencies[i] = float64(float32(frequency * (kept + (1-kept)/p.Factor)))
	}
	return nil
}
