package family

// nomicBERT reads transformers' names for the settings, and Nomic's own, which published folders have.
func nomicBERT(c *config) *Description {
	width := c.size("hidden_size", c.size("n_embd", 768))
	heads := c.size("num_attention_heads", c.size("n_head", 12))
	prefix := c.prefix("nomic_bert.")
	s := &stack{
		Description: Description{
			Width:        width,
			Context:      c.size("max_position_embeddings", 2048),
			ClassPooling: FirstToken,
			Prefix:       prefix,
			Embedding: Embedding{
				WordsName: "embeddings.word_embeddings",
				TypesName: "embeddings.token_type_embeddings",
				Norm:      "emb_ln",
			},
			BlockName:        "encoder.layers.%d.",
			ClassifierStages: poolerAndClassifier(prefix),
			TokenStages:      onlyLayer("classifier"),
			Epsilon:          get(c, "layer_norm_eps", get[float32](c, "layer_norm_epsilon", 1e-12)),
			NormsFollow:      true,
			Spare:            append([]string{"inv_freq"}, otherHeads...),
			ownCode:          []string{"configuration_hf_nomic_bert", "modeling_hf_nomic_bert"},
		},
		count: c.blockCount("num_hidden_layers", c.size("n_layer", 12)),
		norms: Norms{MixerNorm: "norm1", FeedForwardNorm: "norm2"},
		attention: Attention{
			Heads: heads, KVHeads: heads, HeadSize: c.size("head_dim", width/heads),
			QKV:    layer(false, "attn.Wqkv"),
			Output: layer(false, "attn.out_proj"),
		},
		feedForward: GatedFeedForward{
			Hidden:     c.size("intermediate_size", c.size("n_inner", 3072)),
			Activation: c.activation("hidden_act", "silu"),
			Up:         layer(false, "mlp.fc12", "mlp.fc11"),
			Down:       layer(false, "mlp.fc2"),
		},
	}
	for _, key := range []string{"prenorm", "parallel_block", "causal", "use_rms_norm", "rotary_emb_interleaved"} {
		require(c, key, false)
	}
	require(c, "activation_function", "swiglu")
	require(c, "rotary_emb_fraction", 1.0)
	require(c, "rotary_emb_scale_base", 0.0)
	require(c, "moe_every_n_layers", 0)
	if c.IsSet("rotary_scaling_factor") { // it starts to change the frequencies only here
		s.Context = c.size("max_trained_positions", 2048)
		s.HasFixedContext = true
	}
	return s.describeAlike(c.rotary(c.rope(get(c, "rotary_emb_base", 1000.0)), s.attention.HeadSize))
}
