package transformer

import "github.com/packmul/packmul/linear"

func distilBERT(c *config) *Description {
	width, heads := c.size("dim", 768), c.size("n_heads", 12)
	return &Description{
		Width: width, hidden: c.size("hidden_dim", 3072), heads: heads, kvHeads: heads, headSize: width / heads,
		blocks: c.blocks("n_layers", 6), Context: c.size("max_position_embeddings", 512), IsRigid: true,
		epsilon: 1e-12, normsFollow: true, activation: c.activation("activation", "gelu"),
		names: names{
			prefix: c.prefix("distilbert."), words: "embeddings.word_embeddings", places: "embeddings.position_embeddings", embeddingNorm: "embeddings.LayerNorm",
			block: "transformer.layer.%d.",
			qkv:   layer(true, "attention.q_lin", "attention.k_lin", "attention.v_lin"), output: layer(true, "attention.out_lin"), attentionNorm: "sa_layer_norm",
			up: layer(true, "ffn.lin1"), down: layer(true, "ffn.lin2"), feedForwardNorm: "output_layer_norm",
		},
		ClassPooling: FirstToken,
		classifier:   []stageNames{{layerNames: layer(true, "pre_classifier"), activation: linear.ReLU}, {layerNames: layer(true, "classifier")}},
		spare:        append([]string{"vocab_"}, otherHeads...),
	}
}
