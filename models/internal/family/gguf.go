package family

import (
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/weights"
)

// ropeDivisors is the tensor that holds Llama 3's RoPE scaling.
const ropeDivisors = "rope_freqs.weight"

// ggufKeys reads the keys under a GGUF's architecture.
type ggufKeys struct {
	folder.Keys
	architecture string
}

func key[T weights.MetadataType](g *ggufKeys, name string, byDefault ...T) T {
	return folder.Key(&g.Keys, g.architecture+"."+name, byDefault...)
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

// OfGGUF reads the settings in a GGUF file.
func OfGGUF(file *weights.File) (*Description, error) {
	g := &ggufKeys{Keys: folder.Keys{File: file}}
	g.architecture = folder.Key(&g.Keys, "general.architecture", "")
	if !slices.Contains([]string{"llama", "qwen2", "qwen3"}, g.architecture) {
		return nil, fmt.Errorf("the GGUF's architecture is %.40q, and only llama, qwen2 and qwen3 can be run; "+
			"other families run from their Hugging Face folders", g.architecture)
	}
	s := g.stack(file.Names())
	if g.architecture == "qwen3" {
		s.attention.QueryNorm = "attn_q_norm"
		s.attention.KeyNorm = "attn_k_norm"
	}
	if g.Err == nil && (s.count == 0 || !(s.Epsilon >= 0)) {
		g.Err = errors.New("the model has no tensors, or the epsilon of its norms is negative")
	}
	requireKey(g, "expert_count", "a mixture of experts", 0)
	requireKey(g, "attention.causal", "attention to later tokens", true)
	requireKey(g, "attention.sliding_window", "a GGUF with a window", 0)
	requireKey(g, "attention.scale", "another scale", 0.0)
	requireKey(g, "attention.value_length", "values of another size than keys", s.attention.HeadSize)
	frequencies, err := g.frequencies(s.attention.HeadSize)
	return s.describeAlike(Pattern{Frequencies: frequencies, AdjacentPairs: g.architecture == "llama"}), err
}

func (g *ggufKeys) stack(tensors []string) *stack {
	width, heads := g.size("embedding_length"), g.size("attention.head_count")
	return &stack{
		Description: Description{
			Name:      folder.Key(&g.Keys, "general.name", g.architecture),
			Width:     width,
			Context:   g.size("context_length"),
			Causal:    true,
			Embedding: Embedding{WordsName: "token_embd"},
			BlockName: "blk.%d.",
			FinalNorm: "output_norm",
			HeadName:  "output",
			NormKind:  RMSNorm,
			Epsilon:   float32(key(g, "attention.layer_norm_rms_epsilon", 1e-5)),
			Tied:      !slices.Contains(tensors, "output.weight"),
			Spare:     []string{ropeDivisors},
		},
		count: min(g.size("block_count"), len(tensors)),
		norms: Norms{MixerNorm: "attn_norm", FeedForwardNorm: "ffn_norm"},
		attention: Attention{
			Heads:    heads,
			KVHeads:  g.size("attention.head_count_kv", heads),
			HeadSize: g.size("attention.key_length", width/heads),
			QKV:      layer(g.architecture == "qwen2", "attn_q", "attn_k", "attn_v"),
			Output:   layer(false, "attn_output"),
		},
		feedForward: GatedFeedForward{
			Hidden:     g.size("feed_forward_length"),
			Activation: linear.SiLU,
			Up:         layer(false, "ffn_gate", "ffn_up"),
			Down:       layer(false, "ffn_down"),
		},
	}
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
		return nil, fmt.Errorf("tensor %q has %d values, but RoPE turns %d pairs",
			ropeDivisors, len(divisors), len(all))
	}
	for i, divisor := range divisors {
		all[i] /= float64(divisor)
	}
	return all, nil
}
