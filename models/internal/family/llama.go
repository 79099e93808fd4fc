package family

import "cmp"

// llama describes Llama 2 and 3, and SmolLM2.
func llama(c *config) *Description {
	s := likeLlama(c, 2048)
	s.biasAttention(get(c, "attention_bias", false))
	s.feedForward = llamaFeedForward(c, "hidden_act", "silu", get(c, "mlp_bias", false))
	return s.describeAlike(c.rotary(c.rope(10000), s.attention.HeadSize))
}

// likeLlama describes what Llama's descendants share: all but biases, windows and RoPE.
func likeLlama(c *config, context int) *stack {
	width, heads := c.size("hidden_size", 4096), c.size("num_attention_heads", 32)
	s := &stack{
		Description: Description{
			Width:     width,
			Context:   c.size("max_position_embeddings", context),
			Causal:    true,
			Prefix:    c.decoderPrefix(),
			Embedding: Embedding{WordsName: "embed_tokens"},
			BlockName: "layers.%d.",
			FinalNorm: "norm",
			HeadName:  cmp.Or(c.prefix("language_model.lm_head"), "lm_head"),
			NormKind:  RMSNorm,
			Epsilon:   get[float32](c, "rms_norm_eps", 1e-6),
			Tied:      get(c, "tie_word_embeddings", false),
			Spare:     []string{".rotary_emb.inv_freq"},
		},
		count: c.blockCount("num_hidden_layers", 32),
		norms: Norms{
			MixerNorm:       "input_layernorm",
			FeedForwardNorm: "post_attention_layernorm",
		},
		attention: Attention{
			Heads:    heads,
			KVHeads:  c.size("num_key_value_heads", heads),
			HeadSize: c.size("head_dim", width/heads),
			QKV:      layer(false, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
			Output:   layer(false, "self_attn.o_proj"),
		},
		feedForward: llamaFeedForward(c, "hidden_act", "silu", false),
	}
	c.allowClassifier(&s.Description)
	s.TokenStages = []Stage{{Dense: layer(get(c, "token_classification_bias", true), "score")}}
	return s
}

// decoderPrefix allows for a text model that was saved within one that takes other media too.
func (c *config) decoderPrefix() string {
	return cmp.Or(
		c.prefix("model.language_model."), c.prefix("language_model.model."), c.prefix("language_model."),
		c.prefix("model."))
}

// allowClassifier describes the head that a decoder has in place of its own, if it has been tuned to classify.
func (c *config) allowClassifier(d *Description) {
	d.ClassifierStages = []Stage{{Dense: layer(false, "score")}}
	d.ClassPooling = LastToken
	d.Padding = get(c, "pad_token_id", NoToken)
}

func llamaFeedForward(c *config, activationKey, activation string, biased bool) GatedFeedForward {
	return GatedFeedForward{
		Hidden:     c.size("intermediate_size", 11008),
		Activation: c.activation(activationKey, activation),
		Up:         layer(biased, "mlp.gate_proj", "mlp.up_proj"),
		Down:       layer(biased, "mlp.down_proj"),
	}
}

func (s *stack) biasAttention(biased bool) {
	s.attention.QKV.Biased = biased
	s.attention.Output.Biased = biased
}

func (s *stack) normalizeQueriesAndKeys() {
	s.attention.QueryNorm = "self_attn.q_norm"
	s.attention.KeyNorm = "self_attn.k_norm"
}
