package transformer

import (
	"cmp"
	"math"
	"slices"
)

func phi3(c *config) *Description {
	s := likeLlama(c, 4096)
	s.epsilon = get[float32](c, "rms_norm_eps", 1e-5)
	s.ownCode = []string{"configuration_phi3", "modeling_phi3"}
	s.attention.qkv = layer(false, "self_attn.qkv_proj")
	feedForward := llamaFeedForward(c, "hidden_act", "silu", false)
	feedForward.up = layer(false, "mlp.gate_up_proj")
	s.feedForward = feedForward

	r := c.rope(10000)
	share := cmp.Or(r.Rotated, get(c, "partial_rotary_factor", 1.0))
	if !(share > 0 && share <= 1) {
		c.Refuse("partial_rotary_factor", "that cannot be right")
		share = 1
	}
	all := pattern{window: c.window("sliding_window", 0)}
	all.frequencies = plainFrequencies(*r.Theta, int(share*float64(s.attention.headSize)))
	hasFactors := len(r.Short) == len(all.frequencies) && slices.Min(append(r.Short, 1)) > 0
	switch kind := r.kind(); {
	case kind == "default":
	case !slices.Contains([]string{"longrope", "su", "yarn"}, kind) || share != 1 || !hasFactors:
		c.Refuse(r.key, "only longrope can be run, on whole heads and with a short_factor for each pair")
	default:
		useShortRoPE(c, s, r, all.frequencies)
	}
	return s.describeAlike(all)
}

// useShortRoPE follows LongRoPE up to its first context. Past that it would change the tokens that are already cached.
func useShortRoPE(c *config, s *stack, r ropeSettings, frequencies []float64) {
	for i := range frequencies {
		frequencies[i] = rounded(frequencies[i] / r.Short[i])
	}
	first := c.size("original_max_position_embeddings", 4096)
	stretch := cmp.Or(r.Factor, float64(s.Context)/float64(first))
	gain := cmp.Or(r.Gain, math.Sqrt(1+math.Log(max(stretch, 1))/math.Log(float64(max(first, 2)))))
	s.attention.scale = float32(gain * gain / math.Sqrt(float64(s.attention.headSize)))
	s.Context = first
	s.HasFixedContext = true
}
