package transformer

import "github.com/packmul/packmul/linear"

func distilBERT(c *config) *Description {
	width, heads := c.size("dim", 768), c.size("n_heads", 12)
	s := &stack{
		Description: Description{
			Width:           width,
			Context:         c.size("max_position_embeddings", 512),
			HasFixedContext: true,
			ClassPooling:    FirstToken,
			prefix:          c.prefix("distilbert."),
			embedding: embedding{
				wordsName:  "embeddings.word_embeddings",
				placesName: "embeddings.position_embeddings",
				norm:       normNamed("embeddings.LayerNorm"),
			},
			blockName: "transformer.layer.%d.",
			classifier: []Stage{
				{dense: layer(true, "pre_classifier").then(linear.ReLU)}, {dense: layer(true, "classifier")},
			},
			tokenHead:   onlyLayer("classifier"),
			answerHead:  onlyLayer("qa_outputs"),
			epsilon:     1e-12,
			normsFollow: true,
			spare:       append([]string{"vocab_"}, otherHeads...),
		},
		count: c.blockCount("n_layers", 6),
		norms: blockNorms{mixerNorm: normNamed("sa_layer_norm"), feedForwardNorm: normNamed("output_layer_norm")},
		attention: attention{
			heads: heads, kvHeads: heads, headSize: width / heads,
			qkv:    layer(true, "attention.q_lin", "attention.k_lin", "attention.v_lin"),
			output: layer(true, "attention.out_lin"),
		},
		feedForward: plainFeedForward{
			hidden:     c.size("hidden_dim", 3072),
			activation: c.activation("activation", "gelu"),
			up:         layer(true, "ffn.lin1"),
			down:       layer(true, "ffn.lin2"),
		},
	}
	return s.describeAlike(pattern{})
}
