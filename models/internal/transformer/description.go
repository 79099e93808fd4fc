// Package transformer is the one loader and the one forward pass of all models.
//
// An architecture is data. Its file turns a config into a [Description], and no other file tests a model's type.
package transformer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A Description is all that the loader and the pass know of a model.
type Description struct {
	Name    string
	Width   int
	Context int  // the tokens that it was trained on
	IsRigid bool // whether it cannot go past Context at all
	Causal  bool

	// Labels are those of a sequence classifier, which pools by ClassPooling.
	Labels       []string
	ClassPooling Pooling
	// IsLanguageModel says whether the folder calls itself one.
	IsLanguageModel bool

	hidden, heads, kvHeads, headSize int
	blocks                           []sight

	norm           normKind
	epsilon        float32
	normsFollow    bool // whether a norm follows each residual sum, or comes before each branch
	activation     linear.Activation
	gated          bool
	scoreScale     float32 // 0: 1/√headSize
	embeddingScale float32 // 0: none
	adjacentPairs  bool    // in RoPE
	transposed     bool    // whether a block's weights are stored [in, out]
	tied           bool    // whether the head is the table of words, unless the checkpoint has one
	padding        int     // if positive, positions count from this token's id, and pass over the token
	// spreadBias turns the table of relative positions into nn.Attention's Bias.
	spreadBias func(table tensor.Matrix) (tensor.Matrix, error)

	names      names
	classifier []stageNames
	spare      []string // parts of the names of tensors that leave results alone
}

// A sight is how one block sees other tokens.
type sight struct {
	window      int
	frequencies []float64 // nil: no RoPE
}

type normKind int

const (
	layerNorm normKind = iota
	layerNormWithoutBias
	rmsNorm
	rmsNormFromOne // the gain is stored less one
)

// Pooling is a way to make one vector of a text's rows. It is spelt as sentence-transformers spells it.
type Pooling string

// The poolings.
const (
	FirstToken   Pooling = "cls"
	LastToken    Pooling = "lasttoken"
	Max          Pooling = "max"
	Mean         Pooling = "mean"
	MeanBySqrt   Pooling = "mean_sqrt_len_tokens"
	WeightedMean Pooling = "weightedmean"
)

// names has each tensor's name without its .weight or .bias. A model lacks the parts that have none.
type names struct {
	prefix string // comes before all but the head's and the classifier's

	words, places, types, relativeBias, embeddingNorm, finalNorm, head string

	block string // comes before the rest, with the block's number

	attentionNorm, queryNorm, keyNorm, attentionOutputNorm, feedForwardNorm, feedForwardOutputNorm string
	qkv, output, up, down                                                                          layerNames
	lacksFirstNorm                                                                                 bool // the first block's attentionNorm
}

// layerNames is one tensor, or several that read the same input. A gate comes before its other half.
type layerNames struct {
	stems  []string
	biased bool
}

func layer(biased bool, stems ...string) layerNames { return layerNames{stems, biased} }

// stageNames is one layer of a classifier.
type stageNames struct {
	layerNames
	activation linear.Activation
	tanh       bool
	norm       string
}

const largestSize = 1 << 24

// checkSizes comes before anything is made of the sizes.
func (d *Description) checkSizes() error {
	sizes := []int{len(d.blocks), d.Width, d.hidden, d.heads, d.kvHeads, d.headSize, d.Context}
	switch {
	case slices.Min(sizes) < 1 || slices.Max(sizes) > largestSize:
		return fmt.Errorf("the model's blocks, width, hidden width, heads, KV heads, head size and context are %v, which cannot be right", sizes)
	case !(d.epsilon >= 0):
		return errors.New("the epsilon of the model's norms is negative")
	case d.heads%d.kvHeads != 0:
		return fmt.Errorf("the model's %d heads do not fit its %d KV heads", d.heads, d.kvHeads)
	}
	return nil
}
