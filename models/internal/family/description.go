// Package family describes each architecture as data. Its file turns a config into a [Description],
// and no other file tests a model's type.
package family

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

	Prefix           string // comes before all tensors' names but the head's and the classifier's
	Embedding        Embedding
	BlockName        string // comes before the names within a block, and has the block's number
	Blocks           []Block
	SharingBlocks    int // the last ones, which only read what earlier blocks remember
	PerLayerSize     int // of the part that each block has of a second embedding, as in Gemma 4; 0: none
	FinalNorm        string
	HeadName         string
	LogitCap         float32 // 0: none
	ClassifierStages []Stage
	// TokenStages and answerStages are nil for a family that has none. Once the task is known, only the first is used.
	TokenStages, answerStages []Stage

	NormKind    NormKind
	Epsilon     float32
	NormsFollow bool // whether a norm follows each residual sum, or comes before each branch
	Transposed  bool // whether a block's weights are stored [in, out]
	Tied        bool // whether the head is the table of words, unless the checkpoint has one

	// SpreadBias turns the table of relative positions into nn.Attention's Bias.
	SpreadBias func(table tensor.Matrix) (tensor.Matrix, error)
	BiasName   string
	Spare      []string // parts of the names of tensors that leave results alone
	ownCode    []string // files of an auto_map that are known to compute what this family does

	MediaTokens []int // which stand for images or sound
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
	norms       Norms
	attention   Attention
	feedForward FeedForward
}

// describe gives each block the pattern that patternOf returns for it.
func (s *stack) describe(patternOf func(block int) Pattern) *Description {
	for i := range s.count {
		own := s.attention
		own.Pattern = patternOf(i)
		s.Blocks = append(s.Blocks, Block{Norms: s.norms, Mixer: own, FeedForward: s.feedForward})
	}
	return &s.Description
}

// describeAlike gives every block one pattern.
func (s *stack) describeAlike(p Pattern) *Description {
	return s.describe(func(int) Pattern { return p })
}

// describeSliding gives the local pattern to the blocks that slide, and the global one to the others.
func (s *stack) describeSliding(slides []bool, local, global Pattern) *Description {
	return s.describe(func(block int) Pattern {
		if slides[block] {
			return local
		}
		return global
	})
}

// SharesTable reports whether the table of words is the head. As in transformers, a checkpoint's own head comes first.
func (d *Description) SharesTable(has func(tensor string) bool) bool {
	return d.Tied && !has(d.HeadName+".weight")
}
