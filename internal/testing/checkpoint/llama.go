package checkpoint

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/packmul/packmul/tensor"
)

// LlamaShape is the sizes of a Llama. Its vocabulary has 300 tokens or more.
type LlamaShape struct {
	Blocks, Width, Hidden, Heads, KVHeads, Vocabulary int
	Type                                              tensor.DType
}

// TinyLlama is the shape of TinyLlama-1.1B.
var TinyLlama = LlamaShape{Blocks: 22, Width: 2048, Hidden: 5632, Heads: 32, KVHeads: 4, Vocabulary: 32000, Type: tensor.Float16}

// Llama returns a model of Gaussian bfloat16 values, which llama.cpp loads too. All its blocks are alike, to save memory here.
func Llama(s LlamaShape) GGUF {
	random := rand.New(rand.NewPCG(1, 2))
	fill := func(n int, centre, deviation float64) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(centre + deviation*random.NormFloat64())
		}
		return values
	}
	matrix := func(name string, rows, cols int) Tensor {
		return Of(name+".weight", tensor.Of(rows, cols, fill(rows*cols, 0, math.Sqrt(1/float64(cols)))).Convert(tensor.BFloat16).Convert(s.Type))
	}
	gain := func(name string) Tensor {
		return Of(name+".weight", tensor.Of(1, s.Width, fill(s.Width, 1, 0.1)), s.Width)
	}

	kvWidth := s.Width / s.Heads * s.KVHeads
	block := []Tensor{
		gain("attn_norm"), matrix("attn_q", s.Width, s.Width), matrix("attn_k", kvWidth, s.Width), matrix("attn_v", kvWidth, s.Width),
		matrix("attn_output", s.Width, s.Width), gain("ffn_norm"),
		matrix("ffn_gate", s.Hidden, s.Width), matrix("ffn_up", s.Hidden, s.Width), matrix("ffn_down", s.Width, s.Hidden),
	}
	g := GGUF{
		Metadata: llamaMetadata(s),
		Tensors:  []Tensor{matrix("token_embd", s.Vocabulary, s.Width), gain("output_norm"), matrix("output", s.Vocabulary, s.Width)},
	}
	for i := range s.Blocks {
		for _, t := range block {
			t.Name = fmt.Sprintf("blk.%d.%s", i, t.Name)
			g.Tensors = append(g.Tensors, t)
		}
	}
	return g
}

func llamaMetadata(s LlamaShape) map[string]Value {
	const normal, unknown, control, oneByte = 1, 2, 3, 6
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, oneByte)
	}
	tokens = append(tokens, "▁", "a", "b", "c", "bc", "ab", "▁a", "▁abc")
	for len(tokens) < s.Vocabulary {
		tokens = append(tokens, fmt.Sprint("▁w", len(tokens)))
	}
	kinds = append(kinds, slices.Repeat([]int32{normal}, len(tokens)-len(kinds))...)
	scores := make([]float32, len(tokens))
	for i := range scores {
		scores[i] = -float32(i)
	}
	size := func(n int) Value { return One(uint32(n)) }
	return map[string]Value{
		"general.architecture": One("llama"), "general.name": One("generated"),
		"llama.block_count": size(s.Blocks), "llama.context_length": size(4096),
		"llama.embedding_length": size(s.Width), "llama.feed_forward_length": size(s.Hidden),
		"llama.attention.head_count": size(s.Heads), "llama.attention.head_count_kv": size(s.KVHeads),
		"llama.attention.layer_norm_rms_epsilon": One(float32(1e-5)),
		"tokenizer.ggml.model":                   One("llama"), "tokenizer.ggml.tokens": List(tokens...),
		"tokenizer.ggml.scores": List(scores...), "tokenizer.ggml.token_type": List(kinds...),
	}
}
