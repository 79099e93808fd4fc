package transformer

import "slices"

func qwen2(c *config) *Description {
	s := likeLlama(c, 32768)
	s.attention.qkv.biased = true
	return describeAsQwen(c, s)
}

// describeAsQwen gives every block RoPE, and the later ones a window if that is switched on.
func describeAsQwen(c *config, s *stack) *Description {
	global := c.rotary(c.rope(10000), s.attention.headSize)
	local := global
	local.window = c.switchedWindow(4096)
	first := get(c, "max_window_layers", 28)
	slides := c.sliding(s.count, func(block int) bool { return local.window > 0 && block >= first })
	if local.window == 0 && slices.Contains(slides, true) {
		c.Refuse("layer_types", "it has no use_sliding_window and sliding_window")
	}
	return s.describeSliding(slides, local, global)
}
