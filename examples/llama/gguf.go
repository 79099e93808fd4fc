package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/examples/internal/keys"
	"github.com/packmul/packmul/examples/internal/tokenizer"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/weights"
)

var ggufNames = naming{"blk.%d.", [parts]string{
	embedding: "token_embd", finalNorm: "output_norm", head: "output",
	attentionNorm: "attn_norm", query: "attn_q", key: "attn_k", value: "attn_v", attentionOutput: "attn_output",
	feedForwardNorm: "ffn_norm", gate: "ffn_gate", up: "ffn_up", down: "ffn_down",
}}

// ropeDivisors is the tensor that holds Llama 3's RoPE scaling.
const ropeDivisors = "rope_freqs.weight"

func readGGUF(file *weights.File) (*config, error) {
	r := &keys.Reader{File: file}
	if err := refuseOtherGGUFs(r); err != nil {
		return nil, err
	}
	size := func(key string, byDefault ...int) int {
		n := keys.Get(r, "llama."+key, byDefault...)
		if r.Err == nil && n < 1 {
			r.Err = fmt.Errorf("the model's llama.%s is %d, which cannot be right", key, n)
		}
		return max(n, 1)
	}
	c := &config{
		name: keys.Get(r, "general.name", "llama"), blocks: size("block_count"), width: size("embedding_length"),
		hidden: size("feed_forward_length"), heads: size("attention.head_count"), trainedContext: size("context_length"),
		epsilon: float32(keys.Get(r, "llama.attention.layer_norm_rms_epsilon", 1e-5)),
		rope:    nn.RoPE{Adjacent: true}, names: ggufNames, ignored: func(name string) bool { return name == ropeDivisors },
	}
	c.tied = !slices.Contains(file.Names(), c.weightName(head, 0))
	c.kvHeads, c.headSize = size("attention.head_count_kv", c.heads), size("attention.key_length", c.width/c.heads)
	rotated, base := size("rope.dimension_count", c.headSize), keys.Get(r, "llama.rope.freq_base", 10000.0)
	if err := cmp.Or(r.Err, c.checkSizes(rotated)); err != nil {
		return nil, err
	}
	c.setFrequencies(base, rotated)
	if err := c.divideFrequencies(file); err != nil {
		return nil, err
	}
	vocabulary, err := tokenizer.FromGGUF(file)
	if err != nil {
		return nil, err
	}
	c.tokenizer, c.begin, c.ends = vocabulary.Tokenizer, vocabulary.Begin, vocabulary.Ends
	return c, nil
}

func refuseOtherGGUFs(r *keys.Reader) error {
	scaling, factor := keys.Get(r, "llama.rope.scaling.type", ""), keys.Get(r, "llama.rope.scaling.factor", keys.Get(r, "llama.rope.scale_linear", 1.0))
	switch architecture := keys.Get(r, "general.architecture", ""); {
	case architecture != "llama":
		return fmt.Errorf("the GGUF's architecture is %.40q, and only llama can be run; Qwen runs from its Hugging Face folder", architecture)
	case keys.Get(r, "llama.expert_count", 0) > 0:
		return errors.New("the model is a mixture of experts (llama.expert_count), which cannot be run")
	case scaling != "none" && (factor != 1 && factor != 0 || scaling != "" && scaling != "linear"):
		return fmt.Errorf("the model uses RoPE scaling (%.40q, by %g), which cannot be run", scaling, factor)
	}
	return nil
}

func (c *config) divideFrequencies(file *weights.File) error {
	divisors, err := file.Vector(ropeDivisors)
	switch {
	case errors.Is(err, weights.ErrNotFound):
		return nil
	case err != nil:
		return err
	case len(divisors) != len(c.rope.Frequencies):
		return fmt.Errorf("tensor %q has %d values, but RoPE turns %d pairs", ropeDivisors, len(divisors), len(c.rope.Frequencies))
	}
	for i, divisor := range divisors {
		c.rope.Frequencies[i] /= float64(divisor)
	}
	return nil
}
