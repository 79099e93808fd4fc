package main

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/packmul/packmul/examples/internal/tokenizer"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/weights"
)

// config is what a model's files say of it, in either format.
type config struct {
	name                       string
	blocks, width, hidden      int
	heads, kvHeads, headSize   int
	vocabulary, trainedContext int
	epsilon                    float32
	rope                       nn.RoPE
	tied                       bool // whether the output layer is the table of embeddings
	headNorms                  bool // whether q and k are normalized, head by head
	biased                     []part
	names                      naming
	ignored                    func(tensor string) bool

	tokenizer *tokenizer.Tokenizer
	begin     int // the token that stands for an empty prompt, or −1
	ends      []int

	parameters, bytes float64
}

// A part is the role of a weight, and perhaps of its bias.
type part int

const (
	embedding part = iota
	finalNorm
	head
	attentionNorm // this and the rest are in each block
	query
	key
	value
	attentionOutput
	feedForwardNorm
	gate
	up
	down
	queryNorm
	keyNorm
	parts
)

// A naming gives each part's tensors, less their ending.
type naming struct {
	block string // what comes before a block's parts, with its number
	parts [parts]string
}

func (n *naming) stem(p part, block int) string {
	if p < attentionNorm {
		return n.parts[p]
	}
	return fmt.Sprintf(n.block, block) + n.parts[p]
}

func (c *config) weightName(p part, block int) string {
	if p == head && c.tied {
		p = embedding
	}
	return c.names.stem(p, block) + ".weight"
}

func (c *config) biasName(p part, block int) string { return c.names.stem(p, block) + ".bias" }

func readConfig(file *weights.File) (c *config, err error) {
	if _, notGGUF := weights.Metadata[string](file, "general.architecture"); notGGUF == nil {
		c, err = readGGUF(file)
	} else {
		c, err = readFolder(file)
	}
	if err != nil {
		return nil, err
	}
	return c, c.checkTensors(file)
}

// checkSizes comes before anything is made of the sizes.
func (c *config) checkSizes(rotated int) error {
	sizes := []int{c.blocks, c.width, c.hidden, c.heads, c.kvHeads, c.headSize, c.trainedContext}
	switch {
	case slices.Min(sizes) < 1 || slices.Max(sizes) > 1<<24 || !(c.epsilon >= 0):
		return fmt.Errorf("the model's blocks, width, hidden width, heads, KV heads, head size and context are %v, and its epsilon %v, which cannot be right", sizes, c.epsilon)
	case c.heads%c.kvHeads != 0 || rotated > c.headSize || rotated%2 != 0:
		return fmt.Errorf("the model's %d heads of %d values do not fit its %d KV heads and %d rotated values", c.heads, c.headSize, c.kvHeads, rotated)
	}
	return nil
}

// setFrequencies gives RoPE its usual frequencies, for so many values of each head.
func (c *config) setFrequencies(base float64, rotated int) {
	c.rope.HeadSize, c.rope.Frequencies = c.headSize, make([]float64, rotated/2)
	for i := range c.rope.Frequencies {
		// Rounding to float32, as the models' own code does, also hides the last bits, in which architectures differ.
		c.rope.Frequencies[i] = float64(float32(math.Pow(base, -2*float64(i)/float64(rotated))))
	}
}

// shapes returns the shape of every tensor that the model has.
func (c *config) shapes() map[string][]int {
	queries, keys := c.heads*c.headSize, c.kvHeads*c.headSize
	byPart := [parts][]int{
		embedding: {c.vocabulary, c.width}, finalNorm: {c.width}, head: {c.vocabulary, c.width},
		attentionNorm: {c.width}, query: {queries, c.width}, key: {keys, c.width}, value: {keys, c.width}, attentionOutput: {c.width, queries},
		feedForwardNorm: {c.width}, gate: {c.hidden, c.width}, up: {c.hidden, c.width}, down: {c.width, c.hidden},
	}
	if c.headNorms {
		byPart[queryNorm], byPart[keyNorm] = []int{c.headSize}, []int{c.headSize}
	}
	shapes := map[string][]int{}
	for block := range c.blocks {
		for p, shape := range byPart {
			if shape != nil {
				shapes[c.weightName(part(p), block)] = shape
			}
		}
		for _, p := range c.biased {
			shapes[c.biasName(p, block)] = byPart[p][:1]
		}
	}
	return shapes
}

// checkTensors makes sure that the file holds just the tensors that are used,
// in their shapes. One that went unused would mean wrong text, with no error.
func (c *config) checkTensors(file *weights.File) error {
	table, err := file.Describe(c.weightName(embedding, 0))
	if err != nil {
		return err
	}
	names := file.Names()
	if len(table.Shape) != 2 || c.blocks > len(names) {
		return fmt.Errorf("the model's %d tensors do not make %d blocks and a table of embeddings", len(names), c.blocks)
	}
	c.vocabulary = table.Shape[0]
	if c.tokenizer.Size() > c.vocabulary {
		return fmt.Errorf("the model has %d embeddings, but %d tokens", c.vocabulary, c.tokenizer.Size())
	}
	shapes := c.shapes()
	for _, name := range names {
		if shapes[name] == nil && !c.ignored(name) {
			return fmt.Errorf("the model has the tensor %.100q, which its architecture lacks, so it cannot be run", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		t, err := file.Describe(name)
		size := map[string]float64{"F32": 4, "F16": 2, "BF16": 2}[t.Type]
		switch {
		case err != nil:
			return fmt.Errorf("the model lacks the tensor %q", name)
		case size == 0:
			return fmt.Errorf("tensor %q is quantized or of another type, %.40q; use a model in F32, F16 or BF16", name, t.Type)
		case !slices.Equal(t.Shape, shapes[name]):
			return fmt.Errorf("tensor %q has shape %v, but the model's sizes give %v", name, t.Shape, shapes[name])
		}
		values := float64(t.Shape[0])
		if len(t.Shape) == 2 {
			values *= float64(t.Shape[1])
		}
		c.parameters, c.bytes = c.parameters+values, c.bytes+values*size
	}
	return nil
}
