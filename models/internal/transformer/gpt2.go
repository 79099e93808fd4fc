package transformer

func gpt2(c *config) *Description {
	width, heads := c.size("n_embd", 768), c.size("n_head", 12)
	s := &stack{
		Description: Description{
			Width:           width,
			Context:         c.size("n_positions", 1024),
			HasFixedContext: true,
			Causal:          true,
			prefix:          c.prefix("transformer."),
			embedding:       embedding{wordsName: "wte", placesName: "wpe"},
			blockName:       "h.%d.",
			finalNorm:       normNamed("ln_f"),
			headName:        "lm_head",
			epsilon:         get[float32](c, "layer_norm_epsilon", 1e-5),
			transposed:      true,
			tied:            get(c, "tie_word_embeddings", true),
			spare:           []string{".attn.bias", ".attn.masked_bias"},
		},
		count: c.blockCount("n_layer", 12),
		norms: blockNorms{mixerNorm: normNamed("ln_1"), feedForwardNorm: normNamed("ln_2")},
		attention: attention{
			heads: heads, kvHeads: heads, headSize: width / heads,
			qkv:    layer(true, "attn.c_attn"),
			output: layer(true, "attn.c_proj"),
		},
		feedForward: plainFeedForward{
			hidden:     c.size("n_inner", 4*width),
			activation: c.activation("activation_function", "gelu_new"),
			up:         layer(true, "mlp.c_fc"),
			down:       layer(true, "mlp.c_proj"),
		},
	}
	c.allowClassifier(&s.Description)
	if !get(c, "scale_attn_weights", true) {
		s.attention.scale = 1
	}
	require(c, "scale_attn_by_inverse_layer_idx", false)
	return s.describeAlike(pattern{})
}
