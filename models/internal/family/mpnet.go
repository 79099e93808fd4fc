package family

import (
	"fmt"

	"github.com/packmul/packmul/tensor"
)

func mpnet(c *config) *Description {
	s := likeRoBERTa(c, c.prefix("mpnet."), 1)
	s.Embedding.TypesName = ""
	s.BiasName = "encoder.relative_attention_bias"
	s.SpreadBias = spreadBuckets
	s.attention.QKV = layer(true, "attention.attn.q", "attention.attn.k", "attention.attn.v")
	s.attention.Output = layer(true, "attention.attn.o")
	s.norms.MixerNorm = "attention.LayerNorm"
	return s.describeAlike(Pattern{})
}

// spreadBuckets gives each distance its bucket's bias. Each side has 16 buckets: one
// for each distance under 8, and then two for each doubling.
func spreadBuckets(table tensor.Matrix) (tensor.Matrix, error) {
	const exact, side, reach = 8, 16, 128
	if table.Rows() < 2*side {
		return tensor.Matrix{}, fmt.Errorf("the model's relative_attention_num_buckets is %d, and MPNet needs %d",
			table.Rows(), 2*side)
	}
	var bias []float32
	for head := range table.Cols() {
		for offset := -reach; offset <= reach; offset++ {
			bucket := min(max(offset, -offset), exact)
			for square := 2 * exact * exact; square <= offset*offset && bucket < side-1; square *= 2 {
				bucket++
			}
			if offset > 0 {
				bucket += side
			}
			bias = append(bias, table.At(bucket, head))
		}
	}
	return tensor.Of(table.Cols(), 2*reach+1, bias), nil
}
