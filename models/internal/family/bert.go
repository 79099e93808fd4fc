package family

import "github.com/packmul/packmul/linear"

// otherHeads are those that an encoder may have been trained with.
var otherHeads = []string{"position_ids", "token_type_ids", "pooler.", "cls.", "lm_head.", "classifier.", "qa_outputs."}

func bert(c *config) *Description {
	s := likeBERT(c, c.prefix("bert."))
	s.ClassifierStages = poolerAndClassifier(s.Prefix)
	return s.describeAlike(Pattern{})
}

func onlyLayer(name string) []Stage { return []Stage{{Dense: layer(true, name)}} }

func poolerAndClassifier(prefix string) []Stage {
	return []Stage{{Dense: layer(true, prefix+"pooler.dense").Then(linear.Tanh)}, {Dense: layer(true, "classifier")}}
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
			Prefix:          prefix,
			Embedding: Embedding{
				WordsName:  "embeddings.word_embeddings",
				PlacesName: "embeddings.position_embeddings",
				TypesName:  "embeddings.token_type_embeddings",
				Norm:       "embeddings.LayerNorm",
			},
			BlockName:    "encoder.layer.%d.",
			Epsilon:      get[float32](c, "layer_norm_eps", 1e-12),
			NormsFollow:  true,
			Spare:        otherHeads,
			TokenStages:  onlyLayer("classifier"),
			answerStages: onlyLayer("qa_outputs"),
		},
		count: c.blockCount("num_hidden_layers", 12),
		norms: Norms{
			MixerNorm:       "attention.output.LayerNorm",
			FeedForwardNorm: "output.LayerNorm",
		},
		attention: Attention{
			Heads: heads, KVHeads: heads, HeadSize: width / heads,
			QKV:    layer(true, "attention.self.query", "attention.self.key", "attention.self.value"),
			Output: layer(true, "attention.output.dense"),
		},
		feedForward: PlainFeedForward{
			Hidden:     c.size("intermediate_size", 3072),
			Activation: c.activation("hidden_act", "gelu"),
			Up:         layer(true, "intermediate.dense"),
			Down:       layer(true, "output.dense"),
		},
	}
}
