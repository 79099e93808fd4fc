package transformer

import (
	"cmp"
	"math"
)

func gte(c *config) *Description {
	if c.IsSet("auto_map") {
		return firstGTE(c)
	}
	s := likeGTE(c)
	return s.describeAlike(c.rotary(c.rope(160000), s.attention.headSize))
}

// firstGTE describes the folders that bring code for the same model: Alibaba's, and Snowflake's copy of that.
func firstGTE(c *config) *Description {
	s := likeGTE(c)
	s.ownCode = []string{"configuration", "modeling", "configuration_hf_alibaba_nlp_gte", "modeling_hf_alibaba_nlp_gte"}
	r := c.rope(10000)
	if r.kind() == "ntk" && r.Factor >= 1 && r.Mixed == nil {
		r.Type = "linear"
		r.Theta = new(*r.Theta * r.Factor)
		r.Factor = math.Pow(r.Factor, 2/float64(s.attention.headSize))
	}
	return s.describeAlike(c.rotary(r, s.attention.headSize))
}

// likeGTE is BERT with RoPE and a gate. Its tensors have their first names, or those that transformers gives them.
func likeGTE(c *config) *stack {
	s := likeBERT(c, cmp.Or(c.prefix("new."), c.prefix("gte.")))
	s.Context = c.size("max_position_embeddings", 8192)
	s.HasFixedContext = false
	s.embedding.placesName = ""
	s.classifier = poolerAndClassifier(s.prefix)
	s.answerHead = nil
	s.spare = append([]string{"rotary_emb."}, otherHeads...)
	s.attention.headSize = c.size("head_dim", s.attention.headSize)
	if get(c, "type_vocab_size", 1) == 0 {
		s.embedding.typesName = ""
	}
	require(c, "position_embedding_type", "rope")
	require(c, "layer_norm_type", "layer_norm")
	require(c, "logn_attention_scale", false)

	hidden := c.size("intermediate_size", 3072)
	gated := gatedFeedForward{hidden: hidden, activation: c.activation("hidden_act", "gelu")}
	gated.down = layer(true, "mlp.down_proj")
	if c.hasTensor(s.prefix + "layers.") {
		s.blockName = "layers.%d."
		s.norms.mixerNorm = normNamed("post_attention_layernorm")
		s.norms.feedForwardNorm = normNamed("post_mlp_layernorm")
		s.attention.qkv = layer(true, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
		s.attention.output = layer(true, "self_attn.o_proj")
		gated.up = layer(false, "mlp.gate_proj", "mlp.up_proj")
	} else {
		s.norms.mixerNorm = normNamed("attn_ln")
		s.norms.feedForwardNorm = normNamed("mlp_ln")
		s.attention.qkv = layer(require(c, "pack_qkv", true), "attention.qkv_proj")
		s.attention.output = layer(true, "attention.o_proj")
		gated.up = layer(false, "mlp.up_gate_proj").inOrder(run{0, hidden, hidden}, run{0, 0, hidden})
	}
	s.feedForward = gated
	return s
}
