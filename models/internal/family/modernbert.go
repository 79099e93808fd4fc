package family

import "slices"

func modernBERT(c *config) *Description {
	width, heads := c.size("hidden_size", 768), c.size("num_attention_heads", 12)
	attentionBias, mlpBias := get(c, "attention_bias", false), get(c, "mlp_bias", false)
	headActivation := c.activation("classifier_activation", "gelu")
	headLayer := layer(get(c, "classifier_bias", false), "head.dense").Then(headActivation)
	s := &stack{
		Description: Description{
			Width:            width,
			Context:          c.size("max_position_embeddings", 8192),
			ClassPooling:     require(c, "classifier_pooling", FirstToken, Mean),
			Prefix:           c.prefix("model."),
			Embedding:        Embedding{WordsName: "embeddings.tok_embeddings", Norm: "embeddings.norm"},
			BlockName:        "layers.%d.",
			FinalNorm:        "final_norm",
			ClassifierStages: []Stage{{Dense: headLayer, Norm: "head.norm"}, {Dense: layer(true, "classifier")}},
			NormKind:         LayerNormWithoutBias,
			Epsilon:          get[float32](c, "norm_eps", 1e-5),
			Spare:            append([]string{"head.", "decoder."}, otherHeads...),
		},
		count: c.blockCount("num_hidden_layers", 22),
		norms: Norms{MixerNorm: "attn_norm", FeedForwardNorm: "mlp_norm"},
		attention: Attention{
			Heads: heads, KVHeads: heads, HeadSize: width / heads,
			QKV:    layer(attentionBias, "attn.Wqkv"),
			Output: layer(attentionBias, "attn.Wo"),
		},
		feedForward: GatedFeedForward{
			Hidden:     c.size("intermediate_size", 1152),
			Activation: c.activation("hidden_activation", "gelu"),
			Up:         layer(mlpBias, "mlp.Wi"),
			Down:       layer(mlpBias, "mlp.Wo"),
		},
	}
	s.TokenStages = slices.Clone(s.ClassifierStages)
	s.answerStages = s.TokenStages
	if get(c, "norm_bias", false) {
		s.NormKind = LayerNorm
	}
	c.Allow("position_embedding_type") // published folders have one, which means nothing to this family

	global := c.rotary(c.ropeOf("full_attention", "global_rope_theta", 160000, true), width/heads)
	local := c.rotary(c.ropeOf("sliding_attention", "local_rope_theta", 10000, true), width/heads)
	local.Window = c.size("sliding_window", max(c.size("local_attention", 128)/2, 1)) + 1
	every := c.size("global_attn_every_n_layers", 3)
	d := s.describeSliding(c.sliding(s.count, func(block int) bool { return block%every != 0 }), local, global)
	d.Blocks[0].MixerNorm = "" // the embedding's serves
	return d
}
