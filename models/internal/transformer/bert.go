package transformer

// otherHeads are those that an encoder may have been trained with.
var otherHeads = []string{"position_ids", "token_type_ids", "pooler.", "cls.", "lm_head.", "classifier.", "qa_outputs."}

func bert(c *config) *Description {
	s := likeBERT(c, c.prefix("bert."))
	s.classifier = poolerAndClassifier(s.prefix)
	return s.describeAlike(pattern{})
}

func onlyLayer(name string) []Stage { return []Stage{{dense: layer(true, name)}} }

func poolerAndClassifier(prefix string) []Stage {
	return []Stage{{dense: layer(true, prefix+"pooler.dense"), tanh: true}, {dense: layer(true, "classifier")}}
}

// likeBERT describes what BERT's descendants share.
func likeBERT(c *config, prefix string) *stack {
	width, heads := c.size("hidden_size", 768), c.size("num_attention_heads", 12)
	return &stack{
		Description: Description{
			Width:           width,
			Context:         c.size("max_position_embeddings", 512),
			HasFixedContext: true,
			ClassPooling:    FirstToken,
			prefix:          prefix,
			embedding: embedding{
				wordsName:  "embeddings.word_embeddings",
				placesName: "embeddings.position_embeddings",
				typesName:  "embeddings.token_type_embeddings",
				norm:       normNamed("embeddings.LayerNorm"),
			},
			blockName:   "encoder.layer.%d.",
			epsilon:     get[float32](c, "layer_norm_eps", 1e-12),
			normsFollow: true,
			spare:       otherHeads,
			tokenHead:   onlyLayer("classifier"),
			answerHead:  onlyLayer("qa_outputs"),
		},
		count: c.blockCount("num_hidden_layers", 12),
		norms: blockNorms{
			mixerNorm:       normNamed("attention.output.LayerNorm"),
			feedForwardNorm: normNamed("output.LayerNorm"),
		},
		attention: attention{
			heads: heads, kvHeads: heads, headSize: width / heads,
			qkv:    layer(true, "attention.self.query", "attention.self.key", "attention.self.value"),
			output: layer(true, "attention.output.dense"),
		},
		feedForward: plainFeedForward{
			hidden:     c.size("intermediate_size", 3072),
			activation: c.activation("hidden_act", "gelu"),
			up:         layer(true, "intermediate.dense"),
			down:       layer(true, "output.dense"),
		},
	}
}
