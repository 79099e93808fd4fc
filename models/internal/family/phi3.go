package family

// phi3 describes Phi-3 and Phi-4-mini.
func phi3(c *config) *Description {
	s := likeLlama(c, 4096)
	s.Epsilon = get[float32](c, "rms_norm_eps", 1e-5)
	s.ownCode = []string{"configuration_phi3", "modeling_phi3"}
	s.attention.QKV = layer(false, "self_attn.qkv_proj")
	feedForward := llamaFeedForward(c, "hidden_act", "silu", false)
	feedForward.Up = layer(false, "mlp.gate_up_proj")
	s.feedForward = feedForward

	r := c.rope(10000)
	r.Original = float64(c.size("original_max_position_embeddings", 4096))
	if r.kind() == "su" || r.kind() == "yarn" { // as the first folders call it
		r.Type = "longrope"
	}
	all := c.partlyRotary(r, s.attention.HeadSize, 1)
	all.Window = c.window("sliding_window", 0)
	return s.describeAlike(all)
}
