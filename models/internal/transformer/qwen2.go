package transformer

func qwen2(c *config) *Description {
	d := likeLlama(c, 32768)
	d.names.qkv.biased = true
	seeAsQwen(c, d)
	return d
}

// seeAsQwen gives every block RoPE, and the later ones a window if that is switched on.
func seeAsQwen(c *config, d *Description) {
	d.turnAll(c.frequencies(c.rope(10000), d.headSize))
	window := 0
	c.read["sliding_window"] = true // folders name one even when it is off
	if get(c, "use_sliding_window", false) {
		window = c.window("sliding_window", 4096)
	}
	first := get(c, "max_window_layers", 28)
	for i, slides := range c.sliding(len(d.blocks), func(block int) bool { return window > 0 && block >= first }) {
		if slides && window == 0 {
			c.refuse("layer_types", "it has no use_sliding_window and sliding_window")
		}
		if slides {
			d.blocks[i].window = window
		}
	}
}
