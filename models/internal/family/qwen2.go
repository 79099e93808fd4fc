package family

import "slices"

func qwen2(c *config) *Description {
	s := likeLlama(c, 32768)
	s.attention.QKV.Biased = true
	return describeAsQwen(c, s)
}

// describeAsQwen gives every block RoPE, and the later ones a window if that is switched on.
func describeAsQwen(c *config, s *stack) *Description {
	global := c.rotary(c.rope(10000), s.attention.HeadSize)
	local := global
	local.Window = c.switchedWindow(4096)
	first := get(c, "max_window_layers", 28)
	slides := c.sliding(s.count, func(block int) bool { return local.Window > 0 && block >= first })
	if local.Window == 0 && slices.Contains(slides, true) {
		c.Refuse("layer_types", "it has no use_sliding_window and sliding_window")
	}
	return s.describeSliding(slides, local, global)
}
