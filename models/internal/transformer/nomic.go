package transformer

// nomicBERT reads transformers' names for the settings, and Nomic's own, which published folders have.
func nomicBERT(c *config) *Description {
	width, heads := c.size("hidden_size", c.size("n_embd", 768)), c.size("num_attention_heads", c.size("n_head", 12))
	d := &Description{
		Width: width, hidden: c.size("intermediate_size", c.size("n_inner", 3072)), heads: heads, kvHeads: heads, headSize: c.size("head_dim", width/heads),
		blocks: c.blocks("num_hidden_layers", c.size("n_layer", 12)), Context: c.size("max_position_embeddings", 2048),
		epsilon: get(c, "layer_norm_eps", get[float32](c, "layer_norm_epsilon", 1e-12)), normsFollow: true, activation: c.activation("hidden_act", "silu"), gated: true,
		names: names{
			prefix: c.prefix("nomic_bert."), words: "embeddings.word_embeddings", types: "embeddings.token_type_embeddings", embeddingNorm: "emb_ln",
			block: "encoder.layers.%d.",
			qkv:   layer(false, "attn.Wqkv"), output: layer(false, "attn.out_proj"), attentionNorm: "norm1",
			up: layer(false, "mlp.fc12", "mlp.fc11"), down: layer(false, "mlp.fc2"), feedForwardNorm: "norm2",
		},
		ClassPooling: FirstToken, spare: append([]string{"inv_freq"}, otherHeads...),
	}
	d.classifier = []stageNames{{layerNames: layer(true, d.names.prefix+"pooler.dense"), tanh: true}, {layerNames: layer(true, "classifier")}}
	d.turnAll(c.frequencies(c.rope(get(c, "rotary_emb_base", 1000.0)), d.headSize))

	for _, key := range []string{"prenorm", "parallel_block", "causal", "use_rms_norm", "rotary_emb_interleaved"} {
		require(c, key, false)
	}
	require(c, "activation_function", "swiglu")
	require(c, "rotary_emb_fraction", 1.0)
	require(c, "rotary_emb_scale_base", 0.0)
	require(c, "moe_every_n_layers", 0)
	if c.isSet("rotary_scaling_factor") { // it starts to change the frequencies only here
		d.Context, d.IsRigid = c.size("max_trained_positions", 2048), true
	}
	return d
}
