package family

import "math"

// gemma3 describes Gemma 3's text models, and EmbeddingGemma.
func gemma3(c *config) *Description {
	s := likeGemma(c)
	s.NormKind = RMSNormFromOne
	s.attention.Scale = float32(1 / math.Sqrt(float64(c.size("query_pre_attn_scalar", 256))))

	global := c.rotary(c.ropeOf("full_attention", "rope_theta", 1e6, true), s.attention.HeadSize)
	local := c.rotary(c.ropeOf("sliding_attention", "rope_local_base_freq", 10000, false), s.attention.HeadSize)
	local.Window = c.size("sliding_window", 4096)
	if get(c, "use_bidirectional_attention", false) {
		s.Causal = false
		local.Window = local.Window/2 + 1
	}
	every := c.size("sliding_window_pattern", 6)
	return s.describeSliding(c.sliding(s.count, func(block int) bool { return (block+1)%every != 0 }), local, global)
}

// gemma3WithNoCap is for a folder that also takes images, in which transformers would leave the cap out.
func gemma3WithNoCap(c *config) *Description {
	require(c, "final_logit_softcapping", 0.0)
	return gemma3(c)
}

// likeGemma has a norm on each side of each branch.
func likeGemma(c *config) *stack {
	s := likeLlama(c, 131072)
	s.Tied = get(c, "tie_word_embeddings", true)
	s.LogitCap = get[float32](c, "final_logit_softcapping", 0)
	if c.IsSet("final_logit_softcapping") && s.LogitCap <= 0 {
		c.Refuse("final_logit_softcapping", "that cannot be right")
	}
	s.Embedding.Scale = float32(math.Sqrt(float64(s.Width)))
	s.attention.Heads = c.size("num_attention_heads", 8)
	s.attention.KVHeads = c.size("num_key_value_heads", 4)
	s.attention.HeadSize = c.size("head_dim", 256)
	s.biasAttention(get(c, "attention_bias", false))
	s.normalizeQueriesAndKeys()
	s.feedForward = llamaFeedForward(c, "hidden_activation", "gelu_pytorch_tanh", false)
	s.norms.MixerOutputNorm = "post_attention_layernorm"
	s.norms.FeedForwardNorm = "pre_feedforward_layernorm"
	s.norms.FeedForwardOutputNorm = "post_feedforward_layernorm"
	return s
}
