package transformer

// otherHeads are those that an encoder may have been trained with.
var otherHeads = []string{"position_ids", "token_type_ids", "pooler.", "cls.", "lm_head.", "classifier.", "qa_outputs."}

func bert(c *config) *Description {
	d := bertUnder(c, c.prefix("bert."))
	d.classifier = []stageNames{{layerNames: layer(true, d.names.prefix+"pooler.dense"), tanh: true}, {layerNames: layer(true, "classifier")}}
	return d
}

// bertUnder describes the blocks that BERT's descendants share.
func bertUnder(c *config, prefix string) *Description {
	width, heads := c.size("hidden_size", 768), c.size("num_attention_heads", 12)
	return &Description{
		Width: width, hidden: c.size("intermediate_size", 3072), heads: heads, kvHeads: heads, headSize: width / heads,
		blocks: c.blocks("num_hidden_layers", 12), Context: c.size("max_position_embeddings", 512), IsRigid: true,
		epsilon: get[float32](c, "layer_norm_eps", 1e-12), normsFollow: true, activation: c.activation("hidden_act", "gelu"),
		ClassPooling: FirstToken, spare: otherHeads,
		names: names{
			prefix: prefix, words: "embeddings.word_embeddings", places: "embeddings.position_embeddings",
			types: "embeddings.token_type_embeddings", embeddingNorm: "embeddings.LayerNorm",
			block:  "encoder.layer.%d.",
			qkv:    layer(true, "attention.self.query", "attention.self.key", "attention.self.value"),
			output: layer(true, "attention.output.dense"), attentionNorm: "attention.output.LayerNorm",
			up: layer(true, "intermediate.dense"), down: layer(true, "output.dense"), feedForwardNorm: "output.LayerNorm",
		},
	}
}
