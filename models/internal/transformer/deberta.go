package transformer

import (
	"math"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// deBERTa describes DeBERTa-v3, whose model_type is that of v2.
func deBERTa(c *config) *Description {
	s := likeBERT(c, c.prefix("deberta."))
	s.epsilon = get[float32](c, "layer_norm_eps", 1e-7)
	s.spare = append([]string{"lm_predictions.", "mask_predictions.", "._weight"}, otherHeads...)
	pooler := layer(true, "pooler.dense").then(c.activation("pooler_hidden_act", "gelu"))
	s.classifier = []Stage{{dense: pooler}, {dense: layer(true, "classifier")}}
	require(c, "embedding_size", s.Width)
	require(c, "pooler_hidden_size", s.Width)
	require(c, "conv_kernel_size", 0)
	if get(c, "type_vocab_size", 0) == 0 {
		s.embedding.typesName = ""
	}
	if !get(c, "position_biased_input", true) {
		s.embedding.placesName = ""
		s.HasFixedContext = false
		s.spare = append(s.spare, "position_embeddings.") // published checkpoints have them all the same
	}

	const own = "attention.self."
	a := disentangled{attention: s.attention}
	a.qkv = layer(true, own+"query_proj", own+"key_proj", own+"value_proj")
	a.headSize = c.size("attention_head_size", a.headSize)
	terms, kinds := 1, c.words("pos_att_type")
	a.hasPlacesAsKeys, a.hasPlacesAsQueries = slices.Contains(kinds, "c2p"), slices.Contains(kinds, "p2c")
	for _, has := range []bool{a.hasPlacesAsKeys, a.hasPlacesAsQueries} {
		if has {
			terms++
		}
	}
	a.scale = float32(1 / math.Sqrt(float64(terms*a.headSize)))
	s.attention = a.attention
	d := s.describeAlike(pattern{})
	if !get(c, "relative_attention", false) {
		d.spare = append(d.spare, "encoder.LayerNorm.")
		return d
	}
	c.readDistances(&a, s.Context)
	for i := range d.blocks {
		d.blocks[i].mixer = a
	}
	return d
}

func (c *config) readDistances(a *disentangled, context int) {
	a.sharesLayers = get(c, "share_att_key", false)
	if slices.Contains(c.words("norm_rel_ebd"), "layer_norm") {
		a.placesNorm = normNamed("encoder.LayerNorm")
	}
	a.furthest = c.within("max_relative_positions", -1, -1, largestSize)
	if a.furthest < 1 {
		a.furthest = context
	}
	a.span = a.furthest
	if buckets := c.within("position_buckets", -1, -1, largestSize); buckets > 0 {
		a.span = buckets
		a.exact = buckets / 2
		if a.exact < 1 || a.exact >= a.furthest-1 {
			c.Refuse("position_buckets", "that does not fit its max_relative_positions")
		}
	}
}

// words reads a list that may also be written as "a|b".
func (c *config) words(key string) (all []string) {
	for _, written := range get[folder.List[string]](c, key, nil) {
		for word := range strings.SplitSeq(strings.ToLower(written), "|") {
			all = append(all, strings.TrimSpace(word))
		}
	}
	return all
}
