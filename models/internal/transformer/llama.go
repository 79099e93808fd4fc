package transformer

// llama describes Llama 2 and 3, and SmolLM2.
func llama(c *config) *Description {
	d := likeLlama(c, 2048)
	d.biasAttention(get(c, "attention_bias", false))
	d.names.up.biased = get(c, "mlp_bias", false)
	d.names.down.biased = d.names.up.biased
	d.turnAll(c.frequencies(c.rope(10000), d.headSize))
	return d
}

// likeLlama describes what Llama's descendants share: all but biases, windows and RoPE.
func likeLlama(c *config, context int) *Description {
	width, heads := c.size("hidden_size", 4096), c.size("num_attention_heads", 32)
	return &Description{
		Width: width, hidden: c.size("intermediate_size", 11008), heads: heads, kvHeads: c.size("num_key_value_heads", heads), headSize: c.size("head_dim", width/heads),
		blocks: c.blocks("num_hidden_layers", 32), Context: c.size("max_position_embeddings", context), Causal: true,
		norm: rmsNorm, epsilon: get[float32](c, "rms_norm_eps", 1e-6), activation: c.activation("hidden_act", "silu"), gated: true,
		tied: get(c, "tie_word_embeddings", false), spare: []string{".rotary_emb.inv_freq"},
		names: names{
			prefix: c.prefix("model."), words: "embed_tokens", finalNorm: "norm", head: "lm_head",
			block:         "layers.%d.",
			attentionNorm: "input_layernorm", qkv: layer(false, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), output: layer(false, "self_attn.o_proj"),
			feedForwardNorm: "post_attention_layernorm", up: layer(false, "mlp.gate_proj", "mlp.up_proj"), down: layer(false, "mlp.down_proj"),
		},
	}
}

func (d *Description) biasAttention(biased bool) {
	d.names.qkv.biased, d.names.output.biased = biased, biased
}
