package transformer

func modernBERT(c *config) *Description {
	width, heads := c.size("hidden_size", 768), c.size("num_attention_heads", 12)
	attentionBias, mlpBias := get(c, "attention_bias", false), get(c, "mlp_bias", false)
	d := &Description{
		Width: width, hidden: c.size("intermediate_size", 1152), heads: heads, kvHeads: heads, headSize: width / heads,
		blocks: c.blocks("num_hidden_layers", 22), Context: c.size("max_position_embeddings", 8192),
		norm: layerNormWithoutBias, epsilon: get[float32](c, "norm_eps", 1e-5), activation: c.activation("hidden_activation", "gelu"), gated: true,
		names: names{
			prefix: c.prefix("model."), words: "embeddings.tok_embeddings", embeddingNorm: "embeddings.norm", finalNorm: "final_norm",
			block: "layers.%d.", lacksFirstNorm: true,
			attentionNorm: "attn_norm", qkv: layer(attentionBias, "attn.Wqkv"), output: layer(attentionBias, "attn.Wo"),
			feedForwardNorm: "mlp_norm", up: layer(mlpBias, "mlp.Wi"), down: layer(mlpBias, "mlp.Wo"),
		},
		ClassPooling: get(c, "classifier_pooling", FirstToken),
		classifier: []stageNames{
			{layerNames: layer(get(c, "classifier_bias", false), "head.dense"), activation: c.activation("classifier_activation", "gelu"), norm: "head.norm"},
			{layerNames: layer(true, "classifier")},
		},
		spare: append([]string{"head.", "decoder."}, otherHeads...),
	}
	if get(c, "norm_bias", false) {
		d.norm = layerNorm
	}
	if d.ClassPooling != FirstToken && d.ClassPooling != Mean {
		c.refuse("classifier_pooling", "only cls and mean can be run")
	}
	c.read["position_embedding_type"] = true // published folders have one, which means nothing to this family

	global := sight{frequencies: c.frequencies(c.ropeOf("full_attention", "global_rope_theta", 160000, true), d.headSize)}
	local := sight{frequencies: c.frequencies(c.ropeOf("sliding_attention", "local_rope_theta", 10000, true), d.headSize)}
	local.window = c.size("sliding_window", max(c.size("local_attention", 128)/2, 1)) + 1
	every := c.size("global_attn_every_n_layers", 3)
	for i, slides := range c.sliding(len(d.blocks), func(block int) bool { return block%every != 0 }) {
		d.blocks[i] = global
		if slides {
			d.blocks[i] = local
		}
	}
	return d
}
