package family

import "github.com/packmul/packmul/linear"

func distilBERT(c *config) *Description {
	width, heads := c.size("dim", 768), c.size("n_heads", 12)
	s := &stack{
		Description: Description{
			Width:           width,
			Context:         c.size("max_position_embeddings", 512),
			HasFixedContext: true,
			ClassPooling:    FirstToken,
			Prefix:          c.prefix("distilbert."),
			Embedding: Embedding{
				WordsName:  "embeddings.word_embeddings",
				PlacesName: "embeddings.position_embeddings",
				Norm:       "embeddings.LayerNorm",
			},
			BlockName: "transformer.layer.%d.",
			ClassifierStages: []Stage{
				{Dense: layer(true, "pre_classifier").Then(linear.ReLU)}, {Dense: layer(true, "classifier")},
			},
			TokenStages:  onlyLayer("classifier"),
			answerStages: onlyLayer("qa_outputs"),
			Epsilon:      1e-12,
			NormsFollow:  true,
			Spare:        append([]string{"vocab_"}, otherHeads...),
		},
		count: c.blockCount("n_layers", 6),
		norms: Norms{MixerNorm: "sa_layer_norm", FeedForwardNorm: "output_layer_norm"},
		attention: Attention{
			Heads: heads, KVHeads: heads, HeadSize: width / heads,
			QKV:    layer(true, "attention.q_lin", "attention.k_lin", "attention.v_lin"),
			Output: layer(true, "attention.out_lin"),
		},
		feedForward: PlainFeedForward{
			Hidden:     c.size("hidden_dim", 3072),
			Activation: c.activation("activation", "gelu"),
			Up:         layer(true, "ffn.lin1"),
			Down:       layer(true, "ffn.lin2"),
		},
	}
	return s.describeAlike(Pattern{})
}
