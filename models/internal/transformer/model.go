package transformer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/internal/headroom"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A Model is loaded weights. They are read-only, so any number of passes may use them at once.
type Model struct {
	Description
	Vocabulary            int
	Parameters, Bytes     int64 // as the checkpoint stores them
	Classifier, TokenHead []Stage

	tensors     *tensors
	files       []*watch.File // that passes read
	stopGuard   func()
	stack       []block
	bias        tensor.Matrix
	head        *projection
	layers      map[string]*linear.Layer // by their names in a packed file
	projections []*projection
	addedLayers []*linear.Layer
	firstLayer  *linear.Layer
	allRound    bool // whether all the projections multiply bfloat16
	usesOneDNN  bool
}

// Close frees the weights. No pass may be running.
func (m *Model) Close() error {
	m.stopGuard()
	m.closeLayers()
	return m.tensors.close()
}

func (m *Model) allLayers() []*linear.Layer {
	return slices.AppendSeq(slices.Clone(m.addedLayers), maps.Values(m.layers))
}

func (m *Model) closeLayers() {
	for _, layer := range m.allLayers() {
		layer.Close()
	}
}

// CheckFiles follows all that reads the checkpoint or the packed file. One check for a pass costs far less than one
// for each layer and each token.
func (m *Model) CheckFiles() error {
	for _, file := range m.files {
		if err := file.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Kernel names the code that computes the layers.
func (m *Model) Kernel() string { return m.firstLayer.Info().Kernel }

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

// OffHeapBytes returns the size of the weights that lie outside the Go heap.
func (m *Model) OffHeapBytes() (bytes int64) {
	for _, layer := range m.allLayers() {
		if info := layer.Info(); info.Mapped || headroom.IsOffHeap(info.PackedBytes) {
			bytes += info.PackedBytes
		}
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
		if slices.Contains(m.mediaTokens, token) {
			return fmt.Errorf("its token %d stands for an image, a video or a sound, and only text can be read", token)
		}
	}
	known := m.embedding.types.Rows()
	if len(types) > 0 && known > 0 && slices.Max(types) >= known {
		return fmt.Errorf("it has tokens of type %d, and the model's type_vocab_size is %d", slices.Max(types), known)
	}
	return nil
}
