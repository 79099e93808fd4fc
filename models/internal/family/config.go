package family

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/folder"
)

// A config is a config.json, and the names of its model's tensors if those are there.
type config struct {
	*folder.Settings
	tensors []string

	// What RoPE's scaling says of the whole model, or 0.
	stretched, longAfter int
}

// get returns a setting, or the default if it is missing or null.
func get[T any](c *config, key string, byDefault T) T { return folder.Get(c.Settings, key, byDefault) }

// require refuses a setting that has any value but those that can be run. The first is its default.
func require[T comparable](c *config, key string, allowed ...T) T {
	return folder.Require(c.Settings, key, allowed...)
}

const largestSize = 1 << 24

// size returns a setting that is safe to divide by, even if it has been refused.
func (c *config) size(key string, byDefault int) int { return c.within(key, byDefault, 1, largestSize) }

func (c *config) within(key string, byDefault, least, most int) int {
	n := get(c, key, byDefault)
	if n < least || n > most {
		c.Refuse(key, "that cannot be right")
		return least
	}
	return n
}

// blockCount returns the number of blocks, of which there cannot be more than tensors.
func (c *config) blockCount(key string, byDefault int) int {
	const most = 1 << 10
	n := c.within(key, byDefault, 1, most)
	if c.tensors != nil && n > len(c.tensors) {
		c.Refuse(key, fmt.Sprintf("it has only %d tensors", len(c.tensors)))
		return 1
	}
	return n
}

// window returns a size for which null means none.
func (c *config) window(key string, byDefault int) int {
	written := c.Raw(key)
	if string(written) == "null" || written == nil && byDefault == 0 {
		return 0
	}
	return c.size(key, byDefault)
}

// switchedWindow returns one that counts only under use_sliding_window.
func (c *config) switchedWindow(byDefault int) int {
	c.Allow("sliding_window") // folders name one even when it is off
	if !get(c, "use_sliding_window", false) {
		return 0
	}
	return c.window("sliding_window", byDefault)
}

// sliding reports for each block whether it has a window: by layer_types, or else by the family's rule.
func (c *config) sliding(blocks int, rule func(block int) bool) []bool {
	return c.blocksOfType("sliding_attention", blocks, rule)
}

// blocksOfType reports for each block whether it is of a type, where the others have full attention.
func (c *config) blocksOfType(kind string, blocks int, rule func(block int) bool) []bool {
	kinds := get[[]string](c, "layer_types", nil)
	isOfKind := make([]bool, blocks)
	for i := range isOfKind {
		switch {
		case kinds == nil:
			isOfKind[i] = rule(i)
		case len(kinds) != blocks || kinds[i] != "full_attention" && kinds[i] != kind:
			c.Refuse("layer_types", "each block must have full_attention or "+kind)
		default:
			isOfKind[i] = kinds[i] == kind
		}
	}
	return isOfKind
}

var activations = map[string]linear.Activation{
	"gelu": linear.GELU, "gelu_python": linear.GELU,
	"gelu_new": linear.GELUTanh, "gelu_pytorch_tanh": linear.GELUTanh, "gelu_fast": linear.GELUTanh,
	"relu": linear.ReLU, "silu": linear.SiLU, "swish": linear.SiLU,
}

func (c *config) activation(key, byDefault string) linear.Activation {
	activation, isKnown := activations[get(c, key, byDefault)]
	if !isKnown {
		c.Refuse(key, "only these can be run: "+strings.Join(slices.Sorted(maps.Keys(activations)), ", "))
	}
	return activation
}

func (c *config) hasTensor(start string) bool {
	return slices.ContainsFunc(c.tensors, func(name string) bool { return strings.HasPrefix(name, start) })
}

// prefix returns its argument if the model was saved with a head, which puts that before the other tensors' names.
func (c *config) prefix(withHead string) string {
	if c.hasTensor(withHead) {
		return withHead
	}
	return ""
}

// neutral lists the settings that change some family's results, with the values that change nothing.
// A family that does not read one refuses it. transformers ignores the settings that it has never heard of.
var neutral = folder.Neutral{
	"add_cross_attention":         {"false"},
	"alibi":                       {"false"},
	"attention_bias":              {"false"},
	"attention_chunk_size":        nil,
	"attn_logit_softcapping":      nil,
	"clip_qkv":                    nil,
	"final_logit_softcapping":     nil,
	"is_decoder":                  {"false"},
	"is_encoder_decoder":          {"false"},
	"layer_types":                 nil,
	"mlp_bias":                    {"false"},
	"num_experts":                 {"0"},
	"num_local_experts":           {"0"},
	"partial_rotary_factor":       {"1", "1.0"},
	"per_layer_config":            {"{}"},
	"position_embedding_type":     {`"absolute"`},
	"pruned_heads":                {"{}"},
	"rope_interleaved":            {"false"},
	"rope_parameters":             nil,
	"rope_scaling":                nil,
	"sliding_window":              nil,
	"use_bidirectional_attention": {"false"},
	"use_sliding_window":          {"false"},
}
