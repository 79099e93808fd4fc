package family

import (
	"cmp"
	"math"
)

func gte(c *config) *Description {
	if c.IsSet("auto_map") {
		return firstGTE(c)
	}
	s := likeGTE(c)
	return s.describeAlike(c.rotary(c.rope(160000), s.attention.HeadSize))
}

// firstGTE describes the folders that bring code for the same model: Alibaba's, and Snowflake's copy of that.
func firstGTE(c *config) *Description {
	s := likeGTE(c)
	s.ownCode = []string{"configuration", "modeling", "configuration_hf_alibaba_nlp_gte", "modeling_hf_alibaba_nlp_gte"}
	r := c.rope(10000)
	if r.kind() == "ntk" && r.Factor >= 1 && r.Mixed == nil {
		r.Type = "linear"
		r.Theta = new(*r.Theta * r.Factor)
		r.Factor = math.Pow(r.Factor, 2/float64(s.attention.HeadSize))
	}
	return s.describeAlike(c.rotary(r, s.attention.HeadSize))
}

// likeGTE is BERT with RoPE and a gate. Its tensors have their first names, or those that transformers gives them.
func likeGTE(c *config) *stack {
	s := likeBERT(c, cmp.Or(c.prefix("new."), c.prefix("gte.")))
	s.Context = c.size("max_position_embeddings", 8192)
	s.HasFixedContext = false
	s.Embedding.PlacesName = ""
	s.ClassifierStages = poolerAndClassifier(s.Prefix)
	s.answerStages = nil
	s.Spare = append([]string{"rotary_emb."}, otherHeads...)
	s.attention.HeadSize = c.size("head_dim", s.attention.HeadSize)
	if get(c, "type_vocab_size", 1) == 0 {
		s.Embedding.TypesName = ""
	}
	require(c, "position_embedding_type", "rope")
	require(c, "layer_norm_type", "layer_norm")
	require(c, "logn_attention_scale", false)

	hidden := c.size("intermediate_size", 3072)
	gated := GatedFeedForward{Hidden: hidden, Activation: c.activation("hidden_act", "gelu")}
	gated.Down = layer(true, "mlp.down_proj")
	if c.hasTensor(s.Prefix + "layers.") {
		s.BlockName = "layers.%d."
		s.norms.MixerNorm = "post_attention_layernorm"
		s.norms.FeedForwardNorm = "post_mlp_layernorm"
		s.attention.QKV = layer(true, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
		s.attention.Output = layer(true, "self_attn.o_proj")
		gated.Up = layer(false, "mlp.gate_proj", "mlp.up_proj")
	} else {
		s.norms.MixerNorm = "attn_ln"
		s.norms.FeedForwardNorm = "mlp_ln"
		s.attention.QKV = layer(require(c, "pack_qkv", true), "attention.qkv_proj")
		s.attention.Output = layer(true, "attention.o_proj")
		gated.Up = layer(false, "mlp.up_gate_proj").InOrder(Run{0, hidden, hidden}, Run{0, 0, hidden})
	}
	s.feedForward = gated
	return s
}
