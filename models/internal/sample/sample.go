// Package sample turns logits into a token, through a list of steps.
package sample

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Settings are a decoder.Sampling.
type Settings struct {
	Temperature, TopP, MinP, RepetitionPenalty float32
	TopK                                       int
	PresencePenalty, FrequencyPenalty          float32
}

// Check refuses settings that mean nothing.
func (s Settings) Check() error {
	within := func(x, most float32) bool { return x >= 0 && x <= most }
	areFinite := within(s.Temperature, math.MaxFloat32) && within(s.RepetitionPenalty, math.MaxFloat32)
	if !areFinite || !within(s.TopP, 1) || !within(s.MinP, 1) || s.TopK < 0 {
		return fmt.Errorf("the Sampling is %+v, but no part may be negative or infinite, and TopP and MinP go up to 1",
			s)
	}
	if !within(s.PresencePenalty+maxPenalty, 2*maxPenalty) || !within(s.FrequencyPenalty+maxPenalty, 2*maxPenalty) {
		return fmt.Errorf("the PresencePenalty and the FrequencyPenalty must be from -%d to %[1]d", maxPenalty)
	}
	return nil
}

// maxPenalty bounds what is added to a logit, so that it stays finite.
const maxPenalty = 1000

// CheckBias refuses a bias for a token that a model lacks, or one that means nothing.
func CheckBias(bias map[int]float32, vocabulary int) error {
	for token, value := range bias {
		isValid := value >= -maxPenalty && value <= maxPenalty || math.IsInf(float64(value), -1)
		if token < 0 || token >= vocabulary || !isValid {
			return fmt.Errorf("the LogitBias of token %d is %g, but the tokens are from 0 to %d, and a bias is "+
				"from -%d to %[4]d, or -Inf", token, value, vocabulary-1, maxPenalty)
		}
	}
	return nil
}

func (s Settings) isGreedy() bool { return s.Temperature == 0 || s.TopK == 1 }

func (s Settings) hasTopP() bool { return s.TopP != 0 && s.TopP != 1 }

var (
	errNotFinite = errors.New("the model's output is not finite; its weights may be damaged")
	errNoToken   = errors.New("no token is left under the LogitBias, the answer's rule and the model's settings")
)

// A Sampler chooses one answer's tokens. A token's random number depends only on the seed and its place in the answer.
type Sampler struct {
	Settings
	Bias  map[int]float32
	Rules Rules

	promptLength int
	random       *rand.Rand
	draws        []float64
}

// New takes the seed modulo 2⁶⁴−1, so that the last seed can stand for 0.
func New(s Settings, seed uint64, promptLength int) *Sampler {
	return &Sampler{Settings: s, promptLength: promptLength, random: rand.New(rand.NewPCG(seed%math.MaxUint64, 0))}
}

func (s *Sampler) draw(place int) float64 {
	for len(s.draws) <= place {
		s.draws = append(s.draws, s.random.Float64())
	}
	return s.draws[place]
}

// A Choice is a token, and those that came nearest to it.
type Choice struct {
	Token  int
	Rivals [Rivals]Rival // from the nearest
}

// Rivals is how many a choice lists.
const Rivals = 2

// A Rival is a token, and by how many logits it lost. That is infinite if there is no such token.
type Rival struct {
	Token  int
	Margin float32
}

func unrivalled(token int) Choice {
	none := Rival{Token: token, Margin: float32(math.Inf(1))}
	return Choice{Token: token, Rivals: [Rivals]Rival{none, none}}
}

// admit keeps a rival if it is among the nearest.
func (c *Choice) admit(r Rival) {
	for i := range c.Rivals {
		if r.Margin < c.Rivals[i].Margin {
			c.Rivals[i], r = r, c.Rivals[i]
		}
	}
}

// Scratch is the memory of one thread that samples. Its zero value is ready.
type Scratch struct {
	*Sampler
	before     []int
	allowed    []uint64 // a bit for each token; nil: all
	liftsRules bool
	scores     []float32 // the logits, or else adjusted
	shares     []float32 // of each token, once the temperature is applied
	least      float32   // share that may be chosen
	order      []int     // the tokens that may be chosen, from the likeliest; nil: all
	Choice

	adjusted []float32
	isSeen   map[int]bool
	ranks    []int
}

// A step narrows the choice.
type step func(*Scratch) error

// The steps are those of transformers, in its order. Greedy sampling needs only the first few.
var (
	greedySteps = []step{penalizeRepetition, penalizeAnswer, applyRules, applyBias, applyMask, findLikeliest}
	randomSteps = []step{applyTemperature, applyMinP, applyTopKAndTopP, drawToken}
)

// Choose returns the token that follows some others, which begin with the prompt. It does not change the logits.
// allowed has a bit for each token that may be chosen, unless it is nil.
func (c *Scratch) Choose(s *Sampler, logits []float32, before []int, allowed []uint64) (Choice, error) {
	c.Sampler = s
	c.before = before
	c.allowed = allowed
	c.scores = logits
	defer func() { c.Sampler, c.before, c.allowed = nil, nil, nil }()
	c.liftsRules = false
	err := c.run(greedySteps)
	if errors.Is(err, errNoToken) && allowed != nil { // what a request asks comes before what the folder says
		c.scores = logits
		c.liftsRules = true
		err = c.run(greedySteps)
	}
	if err == nil && !s.isGreedy() {
		err = c.run(randomSteps)
	}
	return c.Choice, err
}

func (c *Scratch) run(steps []step) error {
	for _, apply := range steps {
		if err := apply(c); err != nil {
			return err
		}
	}
	return nil
}

// LogProbs returns the model's own log-probability of each token. They are valid until the next call.
func (c *Scratch) LogProbs(logits []float32) ([]float32, error) {
	c.shares = resize(c.shares, len(logits))
	err := nn.LogSoftmax(row(c.shares), row(logits), pool.Serial())
	if err == nil && math.IsNaN(float64(c.shares[0])) {
		err = errNotFinite
	}
	return c.shares, err
}

func row(values []float32) tensor.Matrix { return tensor.Of(1, len(values), values) }

func resize[T int | float32](values []T, length int) []T {
	if cap(values) < length {
		return make([]T, length)
	}
	return values[:length]
}

// Rank returns the tokens of the k highest values. They are valid until the next call.
func (c *Scratch) Rank(values []float32, k int) ([]int, error) {
	c.ranks = resize(c.ranks, min(k, len(values)))
	return c.ranks, nn.TopK(c.ranks, row(values), len(c.ranks), pool.Serial())
}
