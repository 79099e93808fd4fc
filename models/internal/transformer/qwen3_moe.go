package transformer

import "slices"

// qwen3MoE is Qwen3 with experts in most blocks, or in all.
func qwen3MoE(c *config) *Description {
	s := likeLlama(c, 32768)
	s.attention.kvHeads = c.size("num_key_value_heads", 4)
	s.biasAttention(get(c, "attention_bias", false))
	s.normalizeQueriesAndKeys()
	all := c.rotary(c.rope(10000), s.attention.headSize)
	all.window = c.switchedWindow(4096)
	d := s.describeAlike(all)

	mixture := qwenExperts(c, 128, 768)
	mixture.router.Normalizes = get(c, "norm_topk_prob", false)
	dense, every := get[[]int](c, "mlp_only_layers", nil), c.size("decoder_sparse_step", 1)
	for i := range d.blocks {
		if mixture.count > 0 && (i+1)%every == 0 && !slices.Contains(dense, i) {
			d.blocks[i].feedForward = mixture
		}
	}
	return d
}

func qwenExperts(c *config, count, hidden int) experts {
	e := experts{
		name:       "mlp.experts.",
		count:      c.within("num_experts", c.within("num_local_experts", count, 0, mostExperts), 0, mostExperts),
		hidden:     c.size("moe_intermediate_size", hidden),
		activation: c.activation("hidden_act", "silu"),
		logits:     layer(false, "mlp.gate"),
	}
	if e.count > 0 {
		e.router.TopK = c.within("num_experts_per_tok", 8, 1, e.count)
	}
	return e
}
