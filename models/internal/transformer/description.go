// Package transformer is the one loader and the one forward pass of all models.
//
// An architecture is data. Its file turns a config into a [Description], and no other file tests a model's type.
package transformer

import "github.com/packmul/packmul/tensor"

// A Description is all that the loader and the pass know of a model.
type Description struct {
	Name            string
	Width           int
	Context         int  // the tokens that it was trained on
	HasFixedContext bool // whether it cannot go past Context at all
	Causal          bool
	// LongAfter, unless it is 0, is the length past which a whole text has other frequencies in RoPE.
	LongAfter int

	// Class is what the folder was saved from, such as BertForTokenClassification, or "".
	Class string
	// Labels are those of a sequence classifier, which pools by ClassPooling.
	Labels       []string
	ClassPooling Pooling
	IsMultiLabel bool
	Padding      int // the token that pooling by LastToken passes over there, or NoToken
	// TokenLabels are those of a head for entities, and Answers says that there is a head for answers.
	TokenLabels []string
	Answers     bool

	prefix        string // comes before all tensors' names but the head's and the classifier's
	embedding     embedding
	blockName     string // comes before the names within a block, and has the block's number
	blocks        []block
	sharingBlocks int // the last ones, which only read what earlier blocks remember
	perLayer      perLayerInputs
	finalNorm     norm
	headName      string
	logitCap      float32 // 0: none
	classifier    []Stage
	// tokenHead and answerHead are nil for a family that has none. Once the task is known, only the first is used.
	tokenHead, answerHead []Stage

	normKind    normKind
	epsilon     float32
	normsFollow bool // whether a norm follows each residual sum, or comes before each branch
	transposed  bool // whether a block's weights are stored [in, out]
	tied        bool // whether the head is the table of words, unless the checkpoint has one

	// spreadBias turns the table of relative positions into nn.Attention's Bias.
	spreadBias func(table tensor.Matrix) (tensor.Matrix, error)
	biasName   string
	spare      []string // parts of the names of tensors that leave results alone
	ownCode    []string // files of an auto_map that are known to compute what this family does

	mediaTokens []int // which stand for images or sound
}

// IsLong reports whether a text of so many tokens is past LongAfter.
func (d *Description) IsLong(tokens int) bool { return d.LongAfter > 0 && tokens > d.LongAfter }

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

// A stack is a description in the making, whose blocks are all alike but for their attention patterns.
type stack struct {
	Description
	count       int
	norms       blockNorms
	attention   attention
	feedForward feedForward
}

// describe gives each block the pattern that patternOf returns for it.
func (s *stack) describe(patternOf func(block int) pattern) *Description {
	for i := range s.count {
		own := s.attention
		own.pattern = patternOf(i)
		s.blocks = append(s.blocks, block{blockNorms: s.norms, mixer: own, feedForward: s.feedForward})
	}
	return &s.Description
}

// describeAlike gives every block one pattern.
func (s *stack) describeAlike(p pattern) *Description {
	return s.describe(func(int) pattern { return p })
}

// describeSliding gives the local pattern to the blocks that slide, and the global one to the others.
func (s *stack) describeSliding(slides []bool, local, global pattern) *Description {
	return s.describe(func(block int) pattern {
		if slides[block] {
			return local
		}
		return global
	})
}
