package transformer

import (
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// A Model is loaded weights. They are read-only, so any number of passes may use them at once.
type Model struct {
	*Description
	Vocabulary        int
	Parameters, Bytes int64 // as the checkpoint stores them
	Classifier        []Stage

	file                     *weights.File
	words                    tensor.Source // in the file, since reading it whole would be most of a small model's start
	places, types, bias      tensor.Matrix
	embeddingNorm, finalNorm norm
	stack                    []block
	head                     *linear.Layer
	layers                   map[string]*linear.Layer // all of them, by their names in a packed file
	packedBytes              map[*linear.Layer]int64
}

type block struct {
	sight
	attentionNorm, attentionOutputNorm, feedForwardNorm, feedForwardOutputNorm norm
	headGains                                                                  []float32 // for each column of q and k
	qkv, output, up, down                                                      *linear.Layer
}

// A norm with no gain is one that the model lacks.
type norm struct{ gain, bias []float32 }

// Close frees the weights. No pass may be running.
func (m *Model) Close() error {
	m.closeLayers()
	return m.file.Close()
}

func (m *Model) closeLayers() {
	for _, layer := range m.layers {
		layer.Close()
	}
}

// Kernel names the code that computes the layers.
func (m *Model) Kernel() string { return m.stack[0].qkv.Info().Kernel }

// KeepsBits reports whether a token's result is promised not to depend on its batch.
func (m *Model) KeepsBits() bool {
	for _, layer := range m.layers {
		if layer.Info().Backend != linear.Fallback {
			return false
		}
	}
	return true
}

// CheckTokens refuses those that a tokenizer has but the model does not. types may be nil.
func (m *Model) CheckTokens(tokens, types []int) error {
	for _, token := range tokens {
		if token < 0 || token >= m.Vocabulary {
			return fmt.Errorf("it has the token %d, and the model has embeddings only for 0 to %d", token, m.Vocabulary-1)
		}
	}
	if len(types) > 0 && m.types.Rows() > 0 && slices.Max(types) >= m.types.Rows() {
		return fmt.Errorf("it has tokens of type %d, and the model's type_vocab_size is %d", slices.Max(types), m.types.Rows())
	}
	return nil
}

// CacheBlock is the tokens by which an nn.Cache grows.
const CacheBlock = 256

// NewCaches returns an empty cache for each block.
func (m *Model) NewCaches(dtype tensor.DType) ([]*nn.Cache, error) {
	caches := make([]*nn.Cache, len(m.stack))
	for i := range caches {
		var err error
		caches[i], err = nn.NewCache(m.kvHeads, m.headSize, dtype)
		if err != nil {
			return nil, err
		}
	}
	return caches, nil
}

// CacheBlockBytes returns the memory that one cache takes for each CacheBlock tokens.
func (m *Model) CacheBlockBytes(dtype tensor.DType) (int64, error) {
	cache, err := nn.NewCache(m.kvHeads, m.headSize, dtype)
	if err != nil {
		return 0, err
	}
	defer cache.Close()
	token := tensor.New(tensor.Float32, 1, m.kvHeads*m.headSize)
	err = cache.Append(token, token)
	return cache.Bytes(), err
}

// Windows returns each block's window, which is 0 if it has none.
func (m *Model) Windows() (windows []int) {
	for _, b := range m.stack {
		windows = append(windows, b.window)
	}
	return windows
}
