package family

func gpt2(c *config) *Description {
	width, heads := c.size("n_embd", 768), c.size("n_head", 12)
	s := &stack{
		Description: Description{
			Width:           width,
			Context:         c.size("n_positions", 1024),
			HasFixedContext: true,
			Causal:          true,
			Prefix:          c.prefix("transformer."),
			Embedding:       Embedding{WordsName: "wte", PlacesName: "wpe"},
			BlockName:       "h.%d.",
			FinalNorm:       "ln_f",
			HeadName:        "lm_head",
			Epsilon:         get[float32](c, "layer_norm_epsilon", 1e-5),
			Transposed:      true,
			Tied:            get(c, "tie_word_embeddings", true),
			Spare:           []string{".attn.bias", ".attn.masked_bias"},
		},
		count: c.blockCount("n_layer", 12),
		norms: Norms{MixerNorm: "ln_1", FeedForwardNorm: "ln_2"},
		attention: Attention{
			Heads: heads, KVHeads: heads, HeadSize: width / heads,
			QKV:    layer(true, "attn.c_attn"),
			Output: layer(true, "attn.c_proj"),
		},
		feedForward: PlainFeedForward{
			Hidden:     c.size("n_inner", 4*width),
			Activation: c.activation("activation_function", "gelu_new"),
			Up:         layer(true, "mlp.c_fc"),
			Down:       layer(true, "mlp.c_proj"),
		},
	}
	c.allowClassifier(&s.Description)
	if !get(c, "scale_attn_weights", true) {
		s.attention.Scale = 1
	}
	require(c, "scale_attn_by_inverse_layer_idx", false)
	return s.describeAlike(Pattern{})
}
