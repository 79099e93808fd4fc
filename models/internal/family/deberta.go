package family

import (
	"math"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// deBERTa describes DeBERTa-v3, whose model_type is that of v2.
func deBERTa(c *config) *Description {
	s := likeBERT(c, c.prefix("deberta."))
	s.Epsilon = get[float32](c, "layer_norm_eps", 1e-7)
	s.Spare = append([]string{"lm_predictions.", "mask_predictions.", "._weight"}, otherHeads...)
	pooler := layer(true, "pooler.dense").Then(c.activation("pooler_hidden_act", "gelu"))
	s.ClassifierStages = []Stage{{Dense: pooler}, {Dense: layer(true, "classifier")}}
	require(c, "embedding_size", s.Width)
	require(c, "pooler_hidden_size", s.Width)
	require(c, "conv_kernel_size", 0)
	if get(c, "type_vocab_size", 0) == 0 {
		s.Embedding.TypesName = ""
	}
	if !get(c, "position_biased_input", true) {
		s.Embedding.PlacesName = ""
		s.HasFixedContext = false
		s.Spare = append(s.Spare, "position_embeddings.") // published checkpoints have them all the same
	}

	const own = "attention.self."
	a := Disentangled{Attention: s.attention}
	a.QKV = layer(true, own+"query_proj", own+"key_proj", own+"value_proj")
	a.HeadSize = c.size("attention_head_size", a.HeadSize)
	terms, kinds := 1, c.words("pos_att_type")
	a.HasPlacesAsKeys, a.HasPlacesAsQueries = slices.Contains(kinds, "c2p"), slices.Contains(kinds, "p2c")
	for _, has := range []bool{a.HasPlacesAsKeys, a.HasPlacesAsQueries} {
		if has {
			terms++
		}
	}
	a.Scale = float32(1 / math.Sqrt(float64(terms*a.HeadSize)))
	s.attention = a.Attention
	d := s.describeAlike(Pattern{})
	if !get(c, "relative_attention", false) {
		d.Spare = append(d.Spare, "encoder.LayerNorm.")
		return d
	}
	c.readDistances(&a, s.Context)
	for i := range d.Blocks {
		d.Blocks[i].Mixer = a
	}
	return d
}

func (c *config) readDistances(a *Disentangled, context int) {
	a.SharesLayers = get(c, "share_att_key", false)
	if slices.Contains(c.words("norm_rel_ebd"), "layer_norm") {
		a.PlacesNorm = "encoder.LayerNorm"
	}
	a.Furthest = c.within("max_relative_positions", -1, -1, largestSize)
	if a.Furthest < 1 {
		a.Furthest = context
	}
	a.Span = a.Furthest
	if buckets := c.within("position_buckets", -1, -1, largestSize); buckets > 0 {
		a.Span = buckets
		a.Exact = buckets / 2
		if a.Exact < 1 || a.Exact >= a.Furthest-1 {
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
