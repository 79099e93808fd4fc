package transformer

import "math"

// gemma3 describes Gemma 3's text models, and EmbeddingGemma.
func gemma3(c *config) *Description {
	d := likeLlama(c, 131072)
	d.heads, d.kvHeads, d.headSize = c.size("num_attention_heads", 8), c.size("num_key_value_heads", 4), c.size("head_dim", 256)
	d.norm, d.activation, d.tied = rmsNormFromOne, c.activation("hidden_activation", "gelu_pytorch_tanh"), get(c, "tie_word_embeddings", true)
	d.embeddingScale = float32(math.Sqrt(float64(d.Width)))
	d.scoreScale = float32(1 / math.Sqrt(float64(c.size("query_pre_attn_scalar", 256))))
	d.biasAttention(get(c, "attention_bias", false))
	d.names.queryNorm, d.names.keyNorm = "self_attn.q_norm", "self_attn.k_norm"
	d.names.attentionOutputNorm = "post_attention_layernorm"
	d.names.feedForwardNorm, d.names.feedForwardOutputNorm = "pre_feedforward_layernorm", "post_feedforward_layernorm"

	global := sight{frequencies: c.frequencies(c.ropeOf("full_attention", "rope_theta", 1e6, true), d.headSize)}
	local := sight{frequencies: c.frequencies(c.ropeOf("sliding_attention", "rope_local_base_freq", 10000, false), d.headSize)}
	local.window = c.size("sliding_window", 4096)
	if get(c, "use_bidirectional_attention", false) {
		d.Causal, local.window = false, local.window/2+1
	}
	every := c.size("sliding_window_pattern", 6)
	for i, slides := range c.sliding(len(d.blocks), func(block int) bool { return (block+1)%every != 0 }) {
		d.blocks[i] = global
		if slides {
			d.blocks[i] = local
		}
	}
	return d
}
