package family

import "slices"

// qwen3MoE is Qwen3 with experts in most blocks, or in all.
func qwen3MoE(c *config) *Description {
	s := likeLlama(c, 32768)
	s.attention.KVHeads = c.size("num_key_value_heads", 4)
	s.biasAttention(get(c, "attention_bias", false))
	s.normalizeQueriesAndKeys()
	all := c.rotary(c.rope(10000), s.attention.HeadSize)
	all.Window = c.switchedWindow(4096)
	d := s.describeAlike(all)

	mixture := qwenExperts(c, 128, 768)
	mixture.Router.Normalizes = get(c, "norm_topk_prob", false)
	dense, every := get[[]int](c, "mlp_only_layers", nil), c.size("decoder_sparse_step", 1)
	for i := range d.Blocks {
		if mixture.Count > 0 && (i+1)%every == 0 && !slices.Contains(dense, i) {
			d.Blocks[i].FeedForward = mixture
		}
	}
	return d
}

func qwenExperts(c *config, count, hidden int) Experts {
	e := Experts{
		Name:       "mlp.experts.",
		Count:      c.within("num_experts", c.within("num_local_experts", count, 0, mostExperts), 0, mostExperts),
		Hidden:     c.size("moe_intermediate_size", hidden),
		Activation: c.activation("hidden_act", "silu"),
		Logits:     layer(false, "mlp.gate"),
	}
	if e.Count > 0 {
		e.Router.TopK = c.within("num_experts_per_tok", 8, 1, e.Count)
	}
	return e
}
