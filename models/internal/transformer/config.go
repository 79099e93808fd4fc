package transformer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/linear"
)

// A config is a config.json. It notes which settings a family reads, and keeps the first error.
type config struct {
	members map[string]json.RawMessage
	tensors []string
	read    map[string]bool
	err     error
}

// get returns a setting, or the default if it is missing or null.
func get[T any](c *config, key string, byDefault T) T {
	c.read[key] = true
	if !c.isSet(key) {
		return byDefault
	}
	var value T
	if json.Unmarshal(c.members[key], &value) != nil {
		c.refuse(key, "that is the wrong kind of value")
		return byDefault
	}
	return value
}

// require refuses a setting that has any value but the one that can be run.
func require[T comparable](c *config, key string, only T) {
	if get(c, key, only) != only {
		c.refuse(key, fmt.Sprintf("only %v can be run", only))
	}
}

func (c *config) isSet(key string) bool {
	return c.members[key] != nil && string(c.members[key]) != "null"
}

func (c *config) refuse(key, reason string) {
	value := strings.Join(strings.Fields(string(c.members[key])), " ")
	c.err = cmp.Or(c.err, fmt.Errorf("the model's %s is %.200s, and %s", key, cmp.Or(value, "missing"), reason))
}

// size returns a setting that is safe to divide by, even if it has been refused.
func (c *config) size(key string, byDefault int) int {
	n := get(c, key, byDefault)
	if n < 1 || n > largestSize {
		c.refuse(key, "that cannot be right")
		return 1
	}
	return n
}

// blocks returns a sight for each block, of which there cannot be more than tensors.
func (c *config) blocks(key string, byDefault int) []sight {
	n := c.size(key, byDefault)
	if n > len(c.tensors) {
		c.refuse(key, fmt.Sprintf("it has only %d tensors", len(c.tensors)))
		n = 1
	}
	return make([]sight, n)
}

// window returns a size for which null means none.
func (c *config) window(key string, byDefault int) int {
	c.read[key] = true
	if string(c.members[key]) == "null" || c.members[key] == nil && byDefault == 0 {
		return 0
	}
	return c.size(key, byDefault)
}

// sliding reports for each block whether it has a window: by layer_types, or else by the family's rule.
func (c *config) sliding(blocks int, rule func(block int) bool) []bool {
	kinds := get[[]string](c, "layer_types", nil)
	slides := make([]bool, blocks)
	for i := range slides {
		switch {
		case kinds == nil:
			slides[i] = rule(i)
		case len(kinds) != blocks || kinds[i] != "full_attention" && kinds[i] != "sliding_attention":
			c.refuse("layer_types", "each block must have full_attention or sliding_attention")
		default:
			slides[i] = kinds[i] == "sliding_attention"
		}
	}
	return slides
}

var activations = map[string]linear.Activation{
	"gelu": linear.GELU, "gelu_python": linear.GELU, "gelu_new": linear.GELUTanh, "gelu_pytorch_tanh": linear.GELUTanh, "gelu_fast": linear.GELUTanh,
	"relu": linear.ReLU, "silu": linear.SiLU, "swish": linear.SiLU,
}

func (c *config) activation(key, byDefault string) linear.Activation {
	activation, isKnown := activations[get(c, key, byDefault)]
	if !isKnown {
		c.refuse(key, "only these can be run: "+strings.Join(slices.Sorted(maps.Keys(activations)), ", "))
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
var neutral = map[string][]string{
	"add_cross_attention": {"false"}, "alibi": {"false"}, "attention_bias": {"false"}, "attention_chunk_size": nil, "attn_logit_softcapping": nil,
	"clip_qkv": nil, "final_logit_softcapping": nil, "is_decoder": {"false"}, "is_encoder_decoder": {"false"}, "layer_types": nil, "mlp_bias": {"false"},
	"num_experts": {"0"}, "num_local_experts": {"0"}, "partial_rotary_factor": {"1", "1.0"}, "position_embedding_type": {`"absolute"`},
	"pruned_heads": {"{}"}, "rope_interleaved": {"false"}, "rope_parameters": nil, "rope_scaling": nil, "sliding_window": nil,
	"use_bidirectional_attention": {"false"}, "use_sliding_window": {"false"},
}

func (c *config) refuseUnread() {
	for _, key := range slices.Sorted(maps.Keys(neutral)) {
		if !c.read[key] && c.isSet(key) && !slices.Contains(neutral[key], string(c.members[key])) {
			c.refuse(key, "this family cannot be run with that")
		}
	}
}
