package family

import (
	"slices"
	"strconv"
)

func gemma4(c *config) *Description { return describeAsGemma4(c, 256, 512) }

// gemma4Unified is the kind that has no towers for other media.
func gemma4Unified(c *config) *Description { return describeAsGemma4(c, 0, 1024) }

func describeAsGemma4(c *config, perLayerSize, window int) *Description {
	s := likeGemma(c)
	s.attention.Scale = 1
	s.attention.NormalizesValues = true
	window = c.size("sliding_window", window)
	if require(c, "use_bidirectional_attention", "", "vision", "all") == "all" {
		s.Causal = false
		window = window/2 + 2 // transformers looks window/2 + 1 tokens to each side
	}
	s.PerLayerSize = c.within("hidden_size_per_layer_input", perLayerSize, 0, largestSize)
	slides := c.sliding(s.count, func(block int) bool { return (block+1)%6 != 0 })
	slides[s.count-1] = false // as transformers has it
	s.SharingBlocks = c.within("num_kv_shared_layers", 0, 0, s.count-1)
	mixers := gemma4Mixers(c, s, slides, window)

	dense := llamaFeedForward(c, "hidden_activation", "gelu_pytorch_tanh", false)
	doubles := get(c, "use_double_wide_mlp", false)
	for _, mixer := range mixers {
		own := dense
		if doubles && mixer.Borrows {
			own.Hidden *= 2
		}
		b := Block{Norms: s.norms, Mixer: mixer, FeedForward: withGemma4Experts(c, own)}
		b.Tail = &Tail{Activation: dense.Activation}
		s.Blocks = append(s.Blocks, b)
	}
	return &s.Description
}

// gemma4Mixers lets each of the last blocks read the keys and values of the last one of its kind before them.
func gemma4Mixers(c *config, s *stack, slides []bool, window int) (mixers []Attention) {
	owners, keysAreValues := s.count-s.SharingBlocks, get(c, "attention_k_eq_v", false)
	for i, isLocal := range slides {
		a := s.attention
		c.readHeadsOf(i, &a, isLocal, keysAreValues)
		a.Pattern = c.rotary(c.gemma4RoPE(isLocal), a.HeadSize)
		a.KeysAreValues = keysAreValues && !isLocal
		if isLocal {
			a.Window = window
		}
		if i >= owners {
			a.Borrows = true
			a.Lender = lastIndex(slides[:owners], isLocal)
			if a.Lender < 0 || mixers[a.Lender].HeadSize != a.HeadSize || mixers[a.Lender].KVHeads != a.KVHeads {
				c.Refuse("num_kv_shared_layers", "each of those needs an earlier block of its kind and size")
				return mixers
			}
			mixers[a.Lender].Lends = true
			for _, unused := range []string{"k_proj.", "v_proj.", "k_norm."} {
				s.Spare = append(s.Spare, "layers."+strconv.Itoa(i)+".self_attn."+unused)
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
func (c *config) readHeadsOf(block int, a *Attention, isLocal, keysAreValues bool) {
	if c.Raw("per_layer_config") == nil {
		if !isLocal {
			a.HeadSize = c.size("global_head_dim", 512)
		}
		if !isLocal && keysAreValues {
			a.KVHeads = c.size("num_global_key_value_heads", a.KVHeads)
		}
		return
	}
	all := c.Nested("per_layer_config")
	for _, key := range all.Keys() {
		if number, err := strconv.Atoi(key); err == nil && number == block {
			own := &config{Settings: all.Nested(key)}
			a.HeadSize = own.size("head_dim", a.HeadSize)
			a.KVHeads = own.size("num_key_value_heads", a.KVHeads)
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

func withGemma4Experts(c *config, dense GatedFeedForward) FeedForward {
	c.Allow("num_experts")
	if !get(c, "enable_moe_block", false) {
		return dense
	}
	e := Experts{
		Name:       "experts.",
		Count:      c.within("num_experts", 0, 1, mostExperts),
		Hidden:     c.size("moe_intermediate_size", 0),
		Activation: dense.Activation,
		Logits:     layer(false, "router.proj"),
	}
	e.Router.TopK = c.within("top_k_experts", 0, 1, e.Count)
	e.Router.Normalizes = true
	return BesideExperts{Dense: dense, Experts: e}
}
