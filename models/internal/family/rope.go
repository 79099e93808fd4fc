package family

import (
	"cmp"
	"math"
)

// ropeSettings is rope_parameters, or the rope_scaling of transformers 4.
type ropeSettings struct {
	Type        string    `json:"rope_type"`
	OldType     string    `json:"type"`
	Theta       *float64  `json:"rope_theta"`
	Rotated     float64   `json:"partial_rotary_factor"`
	Factor      float64   `json:"factor"`
	Low         float64   `json:"low_freq_factor"`
	High        float64   `json:"high_freq_factor"`
	Original    float64   `json:"original_max_position_embeddings"`
	Short       []float64 `json:"short_factor"`
	Gain        float64   `json:"attention_factor"`
	Long        []float64 `json:"long_factor"`
	Fast        float64   `json:"beta_fast"`
	Slow        float64   `json:"beta_slow"`
	Weight      float64   `json:"mscale"`
	WeightOfAll float64   `json:"mscale_all_dim"`
	Truncate    *bool     `json:"truncate"`
	Mixed       *float64  `json:"mixed_b"`

	key     string  // where it was read
	context float64 // the model's max_position_embeddings, or 0
}

func (r *ropeSettings) kind() string { return cmp.Or(r.Type, r.OldType, "default") }

// rope reads the settings of a model whose blocks all turn alike.
func (c *config) rope(theta float64) ropeSettings {
	r := get(c, "rope_parameters", ropeSettings{})
	r.key = "rope_parameters"
	if c.IsSet("rope_scaling") {
		r = get(c, "rope_scaling", r)
		r.key = "rope_scaling"
	}
	r.Original = get(c, "original_max_position_embeddings", r.Original)
	return c.withTheta(r, "rope_theta", theta)
}

// ropeOf reads the settings of the blocks of one of layer_types.
func (c *config) ropeOf(kind, thetaKey string, theta float64, isScaled bool) ropeSettings {
	r := get[map[string]ropeSettings](c, "rope_parameters", nil)[kind]
	r.key = "rope_parameters"
	if isScaled && c.IsSet("rope_scaling") {
		own := r.Theta
		r = get(c, "rope_scaling", r)
		r.key, r.Theta = "rope_scaling", cmp.Or(r.Theta, own)
	}
	r.Truncate = nil // transformers does not look for it here
	return c.withTheta(r, thetaKey, theta)
}

func (c *config) withTheta(r ropeSettings, key string, byDefault float64) ropeSettings {
	if r.Theta == nil {
		r.Theta = new(get(c, key, byDefault))
	} else {
		key = r.key
	}
	if !(*r.Theta > 0) {
		c.Refuse(key, "a rope_theta must be above 0")
	}
	r.context = get(c, "max_position_embeddings", 0.0)
	r.Original = cmp.Or(r.Original, r.context)
	return r
}

// rotary returns a pattern with RoPE on whole heads, and no window.
func (c *config) rotary(r ropeSettings, headSize int) Pattern {
	if headSize%2 != 0 {
		c.Refuse("head_dim", "RoPE needs heads of an even size")
	}
	share := cmp.Or(r.Rotated, 1)
	if r.kind() == "proportional" && share > 0 && share <= 1 && r.Factor >= 0 {
		// Only the fastest pairs turn, but each keeps its place.
		p := Pattern{Frequencies: plainFrequencies(*r.Theta, headSize)}
		p.change(func(_ int, frequency float64) float64 { return frequency / cmp.Or(r.Factor, 1) })
		clear(p.Frequencies[int(share*float64(headSize))/2:])
		return p
	}
	if share != 1 {
		c.Refuse(r.key, "this family cannot be run with a partial_rotary_factor")
	}
	return c.scaled(r, headSize)
}

// partlyRotary is rotary for a family that may turn only the first values of a head.
func (c *config) partlyRotary(r ropeSettings, headSize int, share float64) Pattern {
	share = cmp.Or(r.Rotated, get(c, "partial_rotary_factor", share))
	c.Allow("partial_rotary_factor")
	rotated := int(min(max(share, 0), 1) * float64(headSize))
	if share > 1 || rotated < 1 || rotated+rotated%2 > headSize {
		c.Refuse("partial_rotary_factor", "that does not leave whole pairs of a head to turn")
	}
	return c.scaled(r, rotated)
}

func plainFrequencies(theta float64, rotated int) []float64 {
	all := make([]float64, (rotated+1)/2)
	for i := range all {
		all[i] = rounded(math.Pow(theta, -2*float64(i)/float64(rotated)))
	}
	return all
}

// rounded rounds to float32, as the models' own code does. That also hides the last bits, in which CPUs differ.
func rounded(x float64) float64 { return float64(float32(x)) }
