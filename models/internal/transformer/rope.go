package transformer

import (
	"cmp"
	"math"
)

// ropeSettings is rope_parameters, or the rope_scaling of transformers 4.
type ropeSettings struct {
	Type     string    `json:"rope_type"`
	OldType  string    `json:"type"`
	Theta    *float64  `json:"rope_theta"`
	Rotated  float64   `json:"partial_rotary_factor"`
	Factor   float64   `json:"factor"`
	Low      float64   `json:"low_freq_factor"`
	High     float64   `json:"high_freq_factor"`
	Original float64   `json:"original_max_position_embeddings"`
	Short    []float64 `json:"short_factor"`
	Gain     float64   `json:"attention_factor"`

	key string // where it was read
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
	return r
}

// rotary returns a pattern with RoPE on whole heads, and no window.
func (c *config) rotary(r ropeSettings, headSize int) pattern {
	return pattern{frequencies: c.frequencies(r, headSize)}
}

func (c *config) frequencies(r ropeSettings, headSize int) []float64 {
	if headSize%2 != 0 {
		c.Refuse("head_dim", "RoPE needs heads of an even size")
	}
	if r.Rotated != 0 && r.Rotated != 1 {
		c.Refuse(r.key, "this family cannot be run with a partial_rotary_factor")
	}
	all := plainFrequencies(*r.Theta, headSize)
	for i, frequency := range all {
		switch kind := r.kind(); {
		case kind == "default":
		case kind == "linear" && r.Factor > 0:
			all[i] = rounded(frequency / r.Factor)
		case kind == "llama3" && r.Factor > 0 && r.High > r.Low && r.Original > 0:
			// Waves that are longer than the first context slow down, and those between are blended.
			turns := float64(r.Original * frequency / (2 * math.Pi))
			kept := min(max((turns-r.Low)/(r.High-r.Low), 0), 1)
			all[i] = rounded(frequency * (kept + (1-kept)/r.Factor))
		default:
			c.Refuse(r.key, "RoPE can be scaled only as linear or llama3, with all their factors")
			return all
		}
	}
	return all
}

func plainFrequencies(theta float64, rotated int) []float64 {
	all := make([]float64, rotated/2)
	for i := range all {
		all[i] = rounded(math.Pow(theta, -2*float64(i)/float64(rotated)))
	}
	return all
}

// rounded rounds to float32, as the models' own code does. That also hides the last bits, in which CPUs differ.
func rounded(x float64) float64 { return float64(float32(x)) }
