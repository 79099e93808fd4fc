package transformer

import (
	"slices"
	"strconv"
)

func gemma4(c *config) *Description { return describeAsGemma4(c, 256, 512) }

// gemma4Unified is the kind that has no towers for other media.
func gemma4Unified(c *config) *Description { return describeAsGemma4(c, 0, 1024) }

func describeAsGemma4(c *config, perLayerSize, window int) *Description {
	s := likeGemma(c)
	s.attention.scale = 1
	s.attention.normalizesValues = true
	window = c.size("sliding_window", window)
	if require(c, "use_bidirectional_attention", "", "vision", "all") == "all" {
		s.Causal = false
		window = window/2 + 2 // transformers looks window/2 + 1 tokens to each side
	}
	s.perLayer.size = c.within("hidden_size_per_layer_input", perLayerSize, 0, largestSize)
	slides := c.sliding(s.count, func(block int) bool { return (block+1)%6 != 0 })
	slides[s.count-1] = false // as transformers has it
	s.sharingBlocks = c.within("num_kv_shared_layers", 0, 0, s.count-1)
	mixers := gemma4Mixers(c, s, slides, window)

	dense := llamaFeedForward(c, "hidden_activation", "gelu_pytorch_tanh", false)
	doubles := get(c, "use_double_wide_mlp", false)
	for _, mixer := range mixers {
		own := dense
		if doubles && mixer.borrows {
			own.hidden *= 2
		}
		b := block{blockNorms: s.norms, mixer: mixer, feedForward: withGemma4Experts(c, own)}
		b.tail = &tail{activation: dense.activation}
		s.blocks = append(s.blocks, b)
	}
	return &s.Description
}

// gemma4Mixers lets each of the last blocks read the keys and values of the last one of its kind before them.
func gemma4Mixers(c *config, s *stack, slides []bool, window int) (mixers []attention) {
	owners, keysAreValues := s.count-s.sharingBlocks, get(c, "attention_k_eq_v", false)
	for i, isLocal := range slides {
		a := s.attention
		c.readHeadsOf(i, &a, isLocal, keysAreValues)
		a.pattern = c.rotary(c.gemma4RoPE(isLocal), a.headSize)
		a.keysAreValues = keysAreValues && !isLocal
		if isLocal {
			a.window = window
		}
		if i >= owners {
			a.borrows = true
			a.lender = lastIndex(slides[:owners], isLocal)
			if a.lender < 0 || mixers[a.lender].headSize != a.headSize || mixers[a.lender].kvHeads != a.kvHeads {
				c.Refuse("num_kv_shared_layers", "each of those needs an earlier block of its kind and size")
				return mixers
			}
			mixers[a.lender].lends = true
			for _, unused := range []string{"k_proj.", "v_proj.", "k_norm."} {
				s.spare = append(s.spare, "layers."+strconv.Itoa(i)+".self_attn."+unused)
			}
		}
		mixers = append(mixers, a)
	}
	return mixers
}

func lastIndex(values []bool, wanted bool) int {
	for i, value := range slices.Backward(values) {
		if value == wanted {
			return i
		}
	}
	return -1
}

// readHeadsOf follows per_layer_config, or else the older settings for the blocks that have full attention.
func (c *config) readHeadsOf(block int, a *attention, isLocal, keysAreValues bool) {
	if c.Raw("per_layer_config") == nil {
		if !isLocal {
			a.headSize = c.size("global_head_dim", 512)
		}
		if !isLocal && keysAreValues {
			a.kvHeads = c.size("num_global_key_value_heads", a.kvHeads)
		}
		return
	}
	all := c.Nested("per_layer_config")
	for _, key := range all.Keys() {
		if number, err := strconv.Atoi(key); err == nil && number == block {
			own := &config{Settings: all.Nested(key)}
			a.headSize = own.size("head_dim", a.headSize)
			a.kvHeads = own.size("num_key_value_heads", a.kvHeads)
			own.RefuseTheRest()
		}
	}
}

func (c *config) gemma4RoPE(isLocal bool) ropeSettings {
	if isLocal {
		return c.ropeOf("sliding_attention", "rope_theta", 10000, false)
	}
	r := c.ropeOf("full_attention", "rope_theta", 1e6, false)
	if !c.IsSet("rope_parameters") {
		r.Type = "proportional"
		r.Rotated = 0.25
	}
	return r
}

func withGemma4Experts(c *config, dense gatedFeedForward) feedForward {
	c.Allow("num_experts")
	if !get(c, "enable_moe_block", false) {
		return dense
	}
	e := experts{
		name:       "experts.",
		count:      c.within("num_experts", 0, 1, mostExperts),
		hidden:     c.size("moe_intermediate_size", 0),
		activation: dense.activation,
		logits:     layer(false, "router.proj"),
	}
	e.router.TopK = c.within("top_k_experts", 0, 1, e.count)
	e.router.Normalizes = true
	return besideExperts{dense: dense, experts: e}
}
