package transformer

import (
	"cmp"
	"math"
	"slices"
)

func phi3(c *config) *Description {
	d := likeLlama(c, 4096)
	d.epsilon = get[float32](c, "rms_norm_eps", 1e-5)
	d.names.qkv, d.names.up = layer(false, "self_attn.qkv_proj"), layer(false, "mlp.gate_up_proj")

	r := c.rope(10000)
	share := cmp.Or(r.Rotated, get(c, "partial_rotary_factor", 1.0))
	if !(share > 0 && share <= 1) {
		c.refuse("partial_rotary_factor", "that cannot be right")
		return d
	}
	all := sight{window: c.window("sliding_window", 0), frequencies: plainFrequencies(*r.Theta, int(share*float64(d.headSize)))}
	switch kind := r.kind(); {
	case kind == "default":
	case !slices.Contains([]string{"longrope", "su", "yarn"}, kind) || share != 1 || len(r.Short) != len(all.frequencies) || slices.Min(append(r.Short, 1)) <= 0:
		c.refuse(r.key, "only longrope can be run, on whole heads and with a short_factor for each pair")
	default:
		useShortRoPE(c, d, r, all.frequencies)
	}
	for i := range d.blocks {
		d.blocks[i] = all
	}
	return d
}

// useShortRoPE follows LongRoPE up to its first context. Past that it would change the tokens that are already cached.
func useShortRoPE(c *config, d *Description, r ropeSettings, frequencies []float64) {
	for i := range frequencies {
		frequencies[i] = rounded(frequencies[i] / r.Short[i])
	}
	first := c.size("original_max_position_embeddings", 4096)
	stretch := cmp.Or(r.Factor, float64(d.Context)/float64(first))
	gain := cmp.Or(r.Gain, math.Sqrt(1+math.Log(max(stretch, 1))/math.Log(float64(max(first, 2)))))
	d.scoreScale = float32(gain * gain / math.Sqrt(float64(d.headSize)))
	d.Context, d.IsRigid = first, true
}
