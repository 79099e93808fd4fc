package transformer

func mistral(c *config) *Description {
	d := likeLlama(c, 131072)
	d.kvHeads = c.size("num_key_value_heads", 8)
	all := sight{window: c.window("sliding_window", 4096), frequencies: c.frequencies(c.rope(10000), d.headSize)}
	for i := range d.blocks {
		d.blocks[i] = all
	}
	return d
}
