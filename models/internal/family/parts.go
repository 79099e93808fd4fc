package family

import (
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
)

// NoToken stands for a token that there is not.
const NoToken = -1

// A Layer is a linear layer. It is made of one tensor, or of several that read the same input, and so take one call.
type Layer struct {
	Stems      []string // the tensors' names, without .weight or .bias
	Biased     bool
	Activation linear.Activation
	Order      []Run // of the tensors' rows; nil: as they are stored
}

// A Run is some adjacent rows of one of a layer's tensors.
type Run struct{ Stem, First, Count int }

func layer(biased bool, stems ...string) Layer { return Layer{Stems: stems, Biased: biased} }

// Then returns the layer with an activation.
func (l Layer) Then(activation linear.Activation) Layer {
	l.Activation = activation
	return l
}

// InOrder returns the layer with its rows in another order.
func (l Layer) InOrder(order ...Run) Layer {
	l.Order = order
	return l
}

// A NormKind is that of all of a model's norms. Each norm is only a name, and "" is one that the model lacks.
type NormKind int

// The kinds.
const (
	LayerNorm NormKind = iota
	LayerNormWithoutBias
	RMSNorm
	RMSNormFromOne // the gain is stored less one
)

// IsRMS reports whether the norm leaves the mean alone.
func (k NormKind) IsRMS() bool { return k == RMSNorm || k == RMSNormFromOne }

// An Embedding turns tokens into what the first block reads. A model lacks the tables that have no name.
type Embedding struct {
	WordsName, PlacesName, TypesName, Norm string
	Scale                                  float32 // 0: none
	// FirstPosition, unless it is 0, follows the padding token's id, which is also that token's position.
	FirstPosition int
}

// A Stage is a layer of a head that classifies.
type Stage struct {
	Dense Layer
	Norm  string
}

// A Block is a mixer and a feed-forward part, each of which adds to the residual stream.
type Block struct {
	Norms
	Mixer       Mixer
	FeedForward FeedForward
	Tail        *Tail // or nil
}

// Norms come before each branch, or after its sum. An output norm comes between a branch and its sum.
type Norms struct{ MixerNorm, MixerOutputNorm, FeedForwardNorm, FeedForwardOutputNorm string }

// A Tail ends a block with a branch that gates its part of the second embedding, and then scales the stream.
type Tail struct{ Activation linear.Activation }

// A Mixer lets each token see others.
type Mixer interface{ mixes() }

func (Attention) mixes()  {}
func (Recurrence) mixes() {}

// Attention is the usual mixer.
type Attention struct {
	Pattern
	Heads, KVHeads, HeadSize int
	Scale                    float32 // of the scores; 0: 1/√HeadSize
	QKV, Output              Layer
	QueryNorm, KeyNorm       string

	NormalizesValues bool // with no gain
	KeysAreValues    bool // before their norms
	IsGated          bool // whether each head's queries are followed by a gate for its result

	// A block that borrows has only queries, and reads the keys and values of an earlier one, which lends.
	Borrows, Lends bool
	Lender         int
}

// A Pattern is which tokens a block sees, and how it tells their places.
type Pattern struct {
	Window          int       // 0: none
	Frequencies     []float64 // nil: no RoPE
	LongFrequencies []float64 // that a long text has instead, or nil
	Gain            float64   // of the values that RoPE turns; 0: none
	AdjacentPairs   bool      // in RoPE
}

// Disentangled is DeBERTa's attention. A score has two more terms: the query times a key for the two tokens'
// distance, and the key times a query for it.
type Disentangled struct {
	Attention
	Distances
}

// Distances says how Disentangled tells those.
type Distances struct {
	HasPlacesAsKeys, HasPlacesAsQueries bool
	SharesLayers                        bool // whether distances go through the tokens' layers
	PlacesNorm                          string

	// There are Span buckets to each side. Up to Exact, unless that is 0, a distance has its own. The others
	// grow in step with the logarithm, up to Furthest.
	Span, Exact, Furthest int
}

// These are the limits of nn.DeltaRule.
const mostRecurrentHeads, mostRecurrentSize = 1 << 12, 512

// A Recurrence is Qwen3.5's mixer: a short convolution, the gated delta rule, and a gated norm.
type Recurrence struct {
	Name       string // comes before its tensors' names
	Rule       nn.DeltaRule
	Taps       int
	Activation linear.Activation // of the convolution
}

// A FeedForward part works on each token by itself.
type FeedForward interface{ feedsForward() }

func (PlainFeedForward) feedsForward() {}
func (GatedFeedForward) feedsForward() {}
func (Experts) feedsForward()          {}
func (BesideExperts) feedsForward()    {}

// A PlainFeedForward is down(activation(up(x))).
type PlainFeedForward struct {
	Hidden     int
	Activation linear.Activation
	Up, Down   Layer
}

// A GatedFeedForward is down(activation(gate(x)) × other(x)). Its Up has the gate, and then the other half.
type GatedFeedForward PlainFeedForward

const mostExperts = 1 << 12

// Experts are many gated feed-forward parts, of which a router chooses a few for each token.
type Experts struct {
	Name          string // comes before their tensors' names
	Count, Hidden int
	Activation    linear.Activation
	Router        nn.Router
	Logits        Layer
}

// WithSharedExpert adds one that every token goes through, as far as a gate lets it.
type WithSharedExpert struct {
	Experts
	Shared GatedFeedForward
	Gate   Layer
}

// BesideExperts is Gemma 4's sum of a dense part and experts, which have norms of their own.
type BesideExperts struct {
	Dense   GatedFeedForward
	Experts Experts
}
