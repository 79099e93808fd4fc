package transformer

import "math"

// gemma3 describes Gemma 3's text models, and EmbeddingGemma.
func gemma3(c *config) *Description {
	s := likeGemma(c)
	s.normKind = rmsNormFromOne
	s.attention.scale = float32(1 / math.Sqrt(float64(c.size("query_pre_attn_scalar", 256))))

	global := c.rotary(c.ropeOf("full_attention", "rope_theta", 1e6, true), s.attention.headSize)
	local := c.rotary(c.ropeOf("sliding_attention", "rope_local_base_freq", 10000, false), s.attention.headSize)
	local.window = c.size("sliding_window", 4096)
	if get(c, "use_bidirectional_attention", false) {
		s.Causal = false
		local.window = local.window/2 + 1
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
	s.tied = get(c, "tie_word_embeddings", true)
	s.logitCap = get[float32](c, "final_logit_softcapping", 0)
	if c.IsSet("final_logit_softcapping") && s.logitCap <= 0 {
		c.Refuse("final_logit_softcapping", "that cannot be right")
	}
	s.embedding.scale = float32(math.Sqrt(float64(s.Width)))
	s.attention.heads = c.size("num_attention_heads", 8)
	s.attention.kvHeads = c.size("num_key_value_heads", 4)
	s.attention.headSize = c.size("head_dim", 256)
	s.biasAttention(get(c, "attention_bias", false))
	s.normalizeQueriesAndKeys()
	s.feedForward = llamaFeedForward(c, "hidden_activation", "gelu_pytorch_tanh", false)
	s.norms.mixerOutputNorm = normNamed("post_attention_layernorm")
	s.norms.feedForwardNorm = normNamed("pre_feedforward_layernorm")
	s.norms.feedForwardOutputNorm = normNamed("post_feedforward_layernorm")
	return s
}
