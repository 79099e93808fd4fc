package transformer

func gpt2(c *config) *Description {
	width, heads := c.size("n_embd", 768), c.size("n_head", 12)
	d := &Description{
		Width: width, hidden: c.size("n_inner", 4*width), heads: heads, kvHeads: heads, headSize: width / heads,
		blocks: c.blocks("n_layer", 12), Context: c.size("n_positions", 1024), IsRigid: true, Causal: true,
		epsilon: get[float32](c, "layer_norm_epsilon", 1e-5), activation: c.activation("activation_function", "gelu_new"),
		transposed: true, tied: get(c, "tie_word_embeddings", true), spare: []string{".attn.bias", ".attn.masked_bias"},
		names: names{
			prefix: c.prefix("transformer."), words: "wte", places: "wpe", finalNorm: "ln_f", head: "lm_head",
			block:         "h.%d.",
			attentionNorm: "ln_1", qkv: layer(true, "attn.c_attn"), output: layer(true, "attn.c_proj"),
			feedForwardNorm: "ln_2", up: layer(true, "mlp.c_fc"), down: layer(true, "mlp.c_proj"),
		},
	}
	if !get(c, "scale_attn_weights", true) {
		d.scoreScale = 1
	}
	require(c, "scale_attn_by_inverse_layer_idx", false)
	return d
}
