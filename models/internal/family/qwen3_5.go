package family

import "github.com/packmul/packmul/nn"

func qwen35(c *config) *Description { return describeAsQwen35(c, likeLlama(c, 32768)) }

func qwen35MoE(c *config) *Description {
	s := likeLlama(c, 32768)
	mixture := WithSharedExpert{
		Experts: qwenExperts(c, 256, 512),
		Shared: GatedFeedForward{
			Hidden:     c.size("shared_expert_intermediate_size", 512),
			Activation: c.activation("hidden_act", "silu"),
			Up:         layer(false, "mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj"),
			Down:       layer(false, "mlp.shared_expert.down_proj"),
		},
		Gate: layer(false, "mlp.shared_expert_gate"),
	}
	if mixture.Count == 0 {
		c.Refuse("num_experts", "that cannot be right")
	}
	mixture.Router.Normalizes = require(c, "norm_topk_prob", true)
	s.feedForward = mixture
	return describeAsQwen35(c, s)
}

// describeAsQwen35 gives most blocks a recurrence, and the others attention with a gate.
func describeAsQwen35(c *config, s *stack) *Description {
	s.NormKind = RMSNormFromOne
	s.Spare = append(s.Spare, "mtp.", "visual.") // the first guesses further tokens
	s.attention.HeadSize = c.size("head_dim", 256)
	s.attention.IsGated = require(c, "attn_output_gate", true)
	s.biasAttention(get(c, "attention_bias", false))
	s.normalizeQueriesAndKeys()
	// Its positions have three axes, which for text are all the same.
	d := s.describeAlike(c.partlyRotary(c.rope(10000), s.attention.HeadSize, 0.25))

	linear := Recurrence{
		Name: "linear_attn.",
		Rule: nn.DeltaRule{
			Heads:     c.within("linear_num_value_heads", 32, 1, mostRecurrentHeads),
			KeyHeads:  c.within("linear_num_key_heads", 16, 1, mostRecurrentHeads),
			KeySize:   c.within("linear_key_head_dim", 128, 1, mostRecurrentSize),
			ValueSize: c.within("linear_value_head_dim", 128, 1, mostRecurrentSize),
		},
		Taps:       c.size("linear_conv_kernel_dim", 4),
		Activation: c.activation("hidden_act", "silu"),
	}
	if linear.Rule.Heads%linear.Rule.KeyHeads != 0 {
		c.Refuse("linear_num_key_heads", "that does not divide its linear_num_value_heads")
	}
	every := c.size("full_attention_interval", 4)
	for i, recurs := range c.blocksOfType("linear_attention", s.count, func(i int) bool { return (i+1)%every != 0 }) {
		if recurs {
			d.Blocks[i].Mixer = linear
		}
	}
	return d
}
