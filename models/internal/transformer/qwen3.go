package transformer

// qwen3 describes Qwen3-Embedding too.
func qwen3(c *config) *Description {
	d := likeLlama(c, 32768)
	d.headSize = c.size("head_dim", 128)
	d.biasAttention(get(c, "attention_bias", false))
	d.names.queryNorm, d.names.keyNorm = "self_attn.q_norm", "self_attn.k_norm"
	seeAsQwen(c, d)
	return d
}
