package family

func mistral(c *config) *Description {
	s := likeLlama(c, 131072)
	s.attention.KVHeads = c.size("num_key_value_heads", 8)
	all := c.rotary(c.rope(10000), s.attention.HeadSize)
	all.Window = c.window("sliding_window", 4096)
	return s.describeAlike(all)
}
