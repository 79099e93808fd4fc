package transformer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/internal/settings"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/weights"
)

// ropeDivisors is the tensor that holds Llama 3's RoPE scaling.
const ropeDivisors = "rope_freqs.weight"

// ggufKeys reads the keys under a GGUF's architecture.
type ggufKeys struct {
	settings.Keys
	architecture string
}

func key[T weights.MetadataType](g *ggufKeys, name string, byDefault ...T) T {
	return settings.Get(&g.Keys, g.architecture+"."+name, byDefault...)
}

// requireKey refuses a key that has any value but those that can be run. The first is its default.
func requireKey[T int | float64 | bool | string](g *ggufKeys, name, meaning string, allowed ...T) {
	value := key(g, name, allowed[0])
	if g.Err == nil && !slices.Contains(allowed, value) {
		g.Err = fmt.Errorf("the model's %s.%s is %#.40v, and %s cannot be run", g.architecture, name, value, meaning)
	}
}

func (g *ggufKeys) size(name string, byDefault ...int) int {
	n := key(g, name, byDefault...)
	if n >= 1 && n <= largestSize {
		return n
	}
	if g.Err == nil {
		g.Err = fmt.Errorf("the model's %s.%s is %d, which cannot be right", g.architecture, name, n)
	}
	return 1
}

func describeGGUF(file *weights.File) (*Description, error) {
	g := &ggufKeys{Keys: settings.Keys{File: file}}
	g.architecture = settings.Get(&g.Keys, "general.architecture", "")
	if !slices.Contains([]string{"llama", "qwen2", "qwen3"}, g.architecture) {
		return nil, fmt.Errorf("the GGUF's architecture is %.40q, and only llama, qwen2 and qwen3 can be run; other families run from their Hugging Face folders", g.architecture)
	}
	tensors := file.Names()
	d := &Description{
		Name: settings.Get(&g.Keys, "general.name", g.architecture), Width: g.size("embedding_length"), hidden: g.size("feed_forward_length"),
		heads: g.size("attention.head_count"), Context: g.size("context_length"), Causal: true,
		norm: rmsNorm, epsilon: float32(key(g, "attention.layer_norm_rms_epsilon", 1e-5)), activation: linear.SiLU, gated: true,
		adjacentPairs: g.architecture == "llama", tied: !slices.Contains(tensors, "output.weight"), spare: []string{ropeDivisors},
		names: names{
			words: "token_embd", finalNorm: "output_norm", head: "output",
			block:         "blk.%d.",
			attentionNorm: "attn_norm", qkv: layer(g.architecture == "qwen2", "attn_q", "attn_k", "attn_v"), output: layer(false, "attn_output"),
			feedForwardNorm: "ffn_norm", up: layer(false, "ffn_gate", "ffn_up"), down: layer(false, "ffn_down"),
		},
	}
	d.blocks = make([]sight, min(g.size("block_count"), len(tensors)))
	d.kvHeads, d.headSize = g.size("attention.head_count_kv", d.heads), g.size("attention.key_length", d.Width/d.heads)
	if g.architecture == "qwen3" {
		d.names.queryNorm, d.names.keyNorm = "attn_q_norm", "attn_k_norm"
	}
	requireKey(g, "expert_count", "a mixture of experts", 0)
	requireKey(g, "attention.causal", "attention to later tokens", true)
	requireKey(g, "attention.sliding_window", "a GGUF with a window", 0)
	requireKey(g, "attention.scale", "another scale", 0.0)
	requireKey(g, "attention.value_length", "values of another size than keys", d.headSize)
	frequencies, err := g.frequencies(d.headSize)
	d.turnAll(frequencies)
	return d, err
}

func (g *ggufKeys) frequencies(headSize int) ([]float64, error) {
	requireKey(g, "rope.scaling.attn_factor", "that RoPE scaling", 1.0)
	if key(g, "rope.scaling.type", "") != "none" {
		requireKey(g, "rope.scaling.type", "that RoPE scaling", "", "linear")
		requireKey(g, "rope.scaling.factor", "that RoPE scaling", 1.0, 0)
		requireKey(g, "rope.scale_linear", "that RoPE scaling", 1.0, 0)
	}
	rotated, base := g.size("rope.dimension_count", headSize), key(g, "rope.freq_base", 10000.0)
	switch {
	case g.Err != nil:
		return nil, g.Err
	case rotated > headSize || rotated%2 != 0:
		return nil, fmt.Errorf("the model's heads of %d values do not fit its %d rotated values", headSize, rotated)
	case !(base > 0):
		return nil, fmt.Errorf("the model's %s.rope.freq_base is %g, and it must be above 0", g.architecture, base)
	}
	all := plainFrequencies(base, rotated)
	divisors, err := g.File.Vector(ropeDivisors)
	switch {
	case errors.Is(err, weights.ErrNotFound):
		return all, nil
	case err != nil:
		return nil, err
	case len(divisors) != len(all):
		return nil, fmt.Errorf("tensor %q has %d values, but RoPE turns %d pairs", ropeDivisors, len(divisors), len(all))
	}
	for i, divisor := range divisors {
		all[i] /= float64(divisor)
	}
	return all, nil
}
