// Package transformer is the one forward pass of all models, and the parts that it goes through.
package transformer

import (
	"fmt"
	"slices"

	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/tensor"
)

// A Model is loaded weights. They are read-only, so any number of passes may use them at once.
type Model struct {
	family.Description
	*checkpoint.Weights
	Vocabulary            int
	Classifier, TokenHead []Stage

	embedding   embedding
	perLayer    perLayerInputs
	stack       []block
	finalNorm   norm
	bias        tensor.Matrix
	head        *projection
	projections []*projection
	exact       Layers
	usesOneDNN  bool
}

func (m *Model) parts() (all []seqstate.Part) {
	for _, b := range m.stack {
		all = append(all, b.mixer.remembers())
	}
	return all
}

// NewState returns a state that has no tokens, and keeps keys and values in a type.
func (m *Model) NewState(dtype tensor.DType) (*seqstate.State, error) {
	return seqstate.New(m.parts(), dtype)
}

// StateCost returns the cost of the states that NewState gives.
func (m *Model) StateCost(dtype tensor.DType) (seqstate.Cost, error) {
	return seqstate.CostOf(m.parts(), dtype)
}

// Kernel names the code that computes the layers.
func (m *Model) Kernel() string { return m.projections[0].layer.Info().Kernel }

// UsesOneDNN reports whether any layer does. oneDNN brings its own threads, and makes a primitive for each batch size.
func (m *Model) UsesOneDNN() bool { return m.usesOneDNN }

// IsBatchInvariant reports whether a token's result is promised to have the same bits in any batch.
func (m *Model) IsBatchInvariant() bool { return !m.UsesOneDNN() }

// PackedBytes returns the size of the layers.
func (m *Model) PackedBytes() (bytes int64) {
	for _, p := range m.projections {
		bytes += p.packedBytes
	}
	return bytes
}

// CheckTokens refuses those that a tokenizer has but the model does not. types may be nil.
func (m *Model) CheckTokens(tokens, types []int) error {
	for _, token := range tokens {
		if token < 0 || token >= m.Vocabulary {
			return fmt.Errorf("it has the token %d, and the model has embeddings only for 0 to %d",
				token, m.Vocabulary-1)
		}
		if slices.Contains(m.MediaTokens, token) {
			return fmt.Errorf("its token %d stands for an image, a video or a sound, and only text can be read", token)
		}
	}
	known := m.embedding.types.Rows()
	if len(types) > 0 && known > 0 && slices.Max(types) >= known {
		return fmt.Errorf("it has tokens of type %d, and the model's type_vocab_size is %d", slices.Max(types), known)
	}
	return nil
}
