package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/weights"
)

// config is a model's sizes.
type config struct {
	name                       string
	blocks, width, hidden      int
	heads, kvHeads, headSize   int
	rotated                    int // values of each head that RoPE turns
	vocabulary, trainedContext int
	epsilon, ropeBase          float64
	headName                   string // the tensor of the output layer
	parameters, bytes          float64
}

// metadata reads keys, and keeps the first error.
type metadata struct {
	file *weights.File
	err  error
}

// get returns a key's value. Given a default, the key may be missing.
func get[T weights.MetadataType](m *metadata, key string, byDefault ...T) T {
	value, err := weights.Metadata[T](m.file, key)
	if errors.Is(err, weights.ErrNotFound) && len(byDefault) > 0 {
		return byDefault[0]
	}
	if m.err == nil {
		m.err = err
	}
	return value
}

func (m *metadata) size(key string, byDefault ...int) int {
	n := get(m, "llama."+key, byDefault...)
	if m.err == nil && (n < 1 || n > 1<<24) {
		m.err = fmt.Errorf("the model's llama.%s is %d, which cannot be right", key, n)
	}
	return max(n, 1)
}

func readConfig(file *weights.File) (*config, error) {
	m := &metadata{file: file}
	switch architecture := get(m, "general.architecture", ""); {
	case architecture == "":
		return nil, errors.New("this checkpoint names no architecture; use a Llama GGUF, as llama.cpp's converter writes it")
	case architecture != "llama":
		return nil, fmt.Errorf("the model's architecture is %.40q, and only llama can be run", architecture)
	case get(m, "llama.expert_count", 0) > 0:
		return nil, errors.New("the model is a mixture of experts (llama.expert_count), which cannot be run")
	}
	scaling, factor := get(m, "llama.rope.scaling.type", ""), get(m, "llama.rope.scaling.factor", get(m, "llama.rope.scale_linear", 1.0))
	if scaling != "none" && (factor != 1 && factor != 0 || scaling != "" && scaling != "linear") {
		return nil, fmt.Errorf("the model uses RoPE scaling (%.40q, by %g), which cannot be run", scaling, factor)
	}

	c := &config{
		name: get(m, "general.name", "llama"), blocks: m.size("block_count"), width: m.size("embedding_length"),
		hidden: m.size("feed_forward_length"), heads: m.size("attention.head_count"), trainedContext: m.size("context_length"),
		epsilon: get(m, "llama.attention.layer_norm_rms_epsilon", 1e-5), ropeBase: get(m, "llama.rope.freq_base", 10000.0),
	}
	c.kvHeads, c.headSize = m.size("attention.head_count_kv", c.heads), m.size("attention.key_length", c.width/c.heads)
	c.rotated = m.size("rope.dimension_count", c.headSize)
	if m.err != nil {
		return nil, m.err
	}
	if c.heads%c.kvHeads != 0 || c.rotated > c.headSize || c.rotated%2 != 0 {
		return nil, fmt.Errorf("the model's %d heads of %d values do not fit its %d KV heads and %d rotated values", c.heads, c.headSize, c.kvHeads, c.rotated)
	}
	if err := checkTokenizer(m); err != nil {
		return nil, err
	}
	return c, c.checkTensors(file)
}

const embeddingName = "token_embd.weight"

func blockTensor(block int, name string) string { return fmt.Sprintf("blk.%d.%s.weight", block, name) }

// checkTensors makes sure that the file holds just the tensors that are used,
// in their shapes. One that went unused would mean wrong text, with no error.
func (c *config) checkTensors(file *weights.File) error {
	embedding, err := file.Describe(embeddingName)
	if err != nil {
		return err
	}
	names := file.Names()
	if len(embedding.Shape) != 2 || c.blocks > len(names) {
		return fmt.Errorf("the model's %d tensors do not make %d blocks and a table of embeddings", len(names), c.blocks)
	}
	c.vocabulary, c.headName = embedding.Shape[0], embeddingName
	if slices.Contains(names, "output.weight") {
		c.headName = "output.weight"
	}

	table, queries, keys := []int{c.vocabulary, c.width}, c.heads*c.headSize, c.kvHeads*c.headSize
	shapes := map[string][]int{embeddingName: table, "output_norm.weight": {c.width}}
	shapes[c.headName] = table
	for i := range c.blocks {
		for name, shape := range map[string][]int{
			"attn_norm": {c.width}, "attn_q": {queries, c.width}, "attn_k": {keys, c.width}, "attn_v": {keys, c.width},
			"attn_output": {c.width, queries}, "ffn_norm": {c.width},
			"ffn_gate": {c.hidden, c.width}, "ffn_up": {c.hidden, c.width}, "ffn_down": {c.width, c.hidden},
		} {
			shapes[blockTensor(i, name)] = shape
		}
	}
	for _, name := range names {
		t, _ := file.Describe(name) // it was listed
		size := map[string]float64{"F32": 4, "F16": 2, "BF16": 2}[t.Type]
		switch {
		case shapes[name] == nil:
			return fmt.Errorf("the model has the tensor %.100q, which a plain Llama lacks, so it cannot be run", name)
		case size == 0:
			return fmt.Errorf("tensor %q is quantized or of another type, %.40q; use an F32, F16 or BF16 GGUF", name, t.Type)
		case !slices.Equal(t.Shape, shapes[name]):
			return fmt.Errorf("tensor %q has shape %v, but the model's sizes give %v", name, t.Shape, shapes[name])
		}
		values := 1.0
		for _, dim := range t.Shape {
			values *= float64(dim)
		}
		c.parameters, c.bytes = c.parameters+values, c.bytes+values*size
		delete(shapes, name)
	}
	for name := range shapes {
		return fmt.Errorf("the model lacks the tensor %q", name)
	}
	return nil
}
