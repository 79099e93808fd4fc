package family

import "slices"

// smolLM3 is Llama with some blocks that have no RoPE.
func smolLM3(c *config) *Description {
	s := likeLlama(c, 32768)
	s.Tied = get(c, "tie_word_embeddings", true)
	s.biasAttention(get(c, "attention_bias", false))
	s.feedForward = llamaFeedForward(c, "hidden_act", "silu", get(c, "mlp_bias", false))

	listed, every := get[[]int](c, "no_rope_layers", nil), c.size("no_rope_layer_interval", 4)
	if listed != nil && len(listed) < s.count {
		c.Refuse("no_rope_layers", "it must have a number for each block")
		listed = nil
	}
	turns := func(block int) bool {
		if listed != nil {
			return listed[block] != 0
		}
		return (block+1)%every != 0
	}
	window := c.switchedWindow(0)
	slides := c.sliding(s.count, func(block int) bool { return window > 0 && !turns(block) })
	if window == 0 && slices.Contains(slides, true) {
		c.Refuse("layer_types", "it has no use_sliding_window and sliding_window")
	}
	rotary := c.rotary(c.rope(2e6), s.attention.HeadSize)
	return s.describe(func(block int) (p Pattern) {
		if turns(block) {
			p = rotary
		}
		if slides[block] {
			p.Window = window
		}
		return p
	})
}
