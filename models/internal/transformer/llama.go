package transformer

import "cmp"

// llama describes Llama 2 and 3, and SmolLM2.
func llama(c *config) *Description {
	s := likeLlama(c, 2048)
	s.biasAttention(get(c, "attention_bias", false))
	s.feedForward = llamaFeedForward(c, "hidden_act", "silu", get(c, "mlp_bias", false))
	return s.describeAlike(c.rotary(c.rope(10000), s.attention.headSize))
}

// likeLlama describes what Llama's descendants share: all but biases, windows and RoPE.
func likeLlama(c *config, context int) *stack {
	width, heads := c.size("hidden_size", 4096), c.size("num_attention_heads", 32)
	s := &stack{
		Description: Description{
			Width:     width,
			Context:   c.size("max_position_embeddings", context),
			Causal:    true,
			prefix:    c.decoderPrefix(),
			embedding: embedding{wordsName: "embed_tokens"},
			blockName: "layers.%d.",
			finalNorm: normNamed("norm"),
			headName:  cmp.Or(c.prefix("language_model.lm_head"), "lm_head"),
			normKind:  rmsNorm,
			epsilon:   get[float32](c, "rms_norm_eps", 1e-6),
			tied:      get(c, "tie_word_embeddings", false),
			spare:     []string{".rotary_emb.inv_freq"},
		},
		count: c.blockCount("num_hidden_layers", 32),
		norms: blockNorms{
			mixerNorm:       normNamed("input_layernorm"),
			feedForwardNorm: normNamed("post_attention_layernorm"),
		},
		attention: attention{
			heads:    heads,
			kvHeads:  c.size("num_key_value_heads", heads),
			headSize: c.size("head_dim", width/heads),
			qkv:      layer(false, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
			output:   layer(false, "self_attn.o_proj"),
		},
		feedForward: llamaFeedForward(c, "hidden_act", "silu", false),
	}
	c.allowClassifier(&s.Description)
	s.tokenHead = []Stage{{dense: layer(get(c, "token_classification_bias", true), "score")}}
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
	d.classifier = []Stage{{dense: layer(false, "score")}}
	d.ClassPooling = LastToken
	d.Padding = get(c, "pad_token_id", NoToken)
}

func llamaFeedForward(c *config, activationKey, activation string, biased bool) gatedFeedForward {
	return gatedFeedForward{
		hidden:     c.size("intermediate_size", 11008),
		activation: c.activation(activationKey, activation),
		up:         layer(biased, "mlp.gate_proj", "mlp.up_proj"),
		down:       layer(biased, "mlp.down_proj"),
	}
}

func (s *stack) biasAttention(biased bool) {
	s.attention.qkv.biased = biased
	s.attention.output.biased = biased
}

func (s *stack) normalizeQueriesAndKeys() {
	s.attention.queryNorm = normNamed("self_attn.q_norm")
	s.attention.keyNorm = normNamed("self_attn.k_norm")
}
