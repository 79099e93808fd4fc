package family

// qwen3 describes Qwen3-Embedding too.
func qwen3(c *config) *Description {
	s := likeLlama(c, 32768)
	s.attention.HeadSize = c.size("head_dim", 128)
	s.biasAttention(get(c, "attention_bias", false))
	s.normalizeQueriesAndKeys()
	return describeAsQwen(c, s)
}
