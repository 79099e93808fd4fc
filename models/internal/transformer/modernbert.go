package transformer

import "slices"

func modernBERT(c *config) *Description {
	width, heads := c.size("hidden_size", 768), c.size("num_attention_heads", 12)
	attentionBias, mlpBias := get(c, "attention_bias", false), get(c, "mlp_bias", false)
	headActivation := c.activation("classifier_activation", "gelu")
	headLayer := layer(get(c, "classifier_bias", false), "head.dense").then(headActivation)
	s := &stack{
		Description: Description{
			Width:        width,
			Context:      c.size("max_position_embeddings", 8192),
			ClassPooling: require(c, "classifier_pooling", FirstToken, Mean),
			prefix:       c.prefix("model."),
			embedding:    embedding{wordsName: "embeddings.tok_embeddings", norm: normNamed("embeddings.norm")},
			blockName:    "layers.%d.",
			finalNorm:    normNamed("final_norm"),
			classifier:   []Stage{{dense: headLayer, norm: normNamed("head.norm")}, {dense: layer(true, "classifier")}},
			normKind:     layerNormWithoutBias,
			epsilon:      get[float32](c, "norm_eps", 1e-5),
			spare:        append([]string{"head.", "decoder."}, otherHeads...),
		},
		count: c.blockCount("num_hidden_layers", 22),
		norms: blockNorms{mixerNorm: normNamed("attn_norm"), feedForwardNorm: normNamed("mlp_norm")},
		attention: attention{
			heads: heads, kvHeads: heads, headSize: width / heads,
			qkv:    layer(attentionBias, "attn.Wqkv"),
			output: layer(attentionBias, "attn.Wo"),
		},
		feedForward: gatedFeedForward{
			hidden:     c.size("intermediate_size", 1152),
			activation: c.activation("hidden_activation", "gelu"),
			up:         layer(mlpBias, "mlp.Wi"),
			down:       layer(mlpBias, "mlp.Wo"),
		},
	}
	s.tokenHead = slices.Clone(s.classifier)
	s.answerHead = s.tokenHead
	if get(c, "norm_bias", false) {
		s.normKind = layerNorm
	}
	c.Allow("position_embedding_type") // published folders have one, which means nothing to this family

	global := c.rotary(c.ropeOf("full_attention", "global_rope_theta", 160000, true), width/heads)
	local := c.rotary(c.ropeOf("sliding_attention", "local_rope_theta", 10000, true), width/heads)
	local.window = c.size("sliding_window", max(c.size("local_attention", 128)/2, 1)) + 1
	every := c.size("global_attn_every_n_layers", 3)
	d := s.describeSliding(c.sliding(s.count, func(block int) bool { return block%every != 0 }), local, global)
	d.blocks[0].mixerNorm = norm{} // the embedding's serves
	return d
}
