// Package encoder gives texts their embeddings, reranks them and classifies them, with a model's Hugging Face folder.
//
// Its results are those of sentence-transformers and transformers in float32. A setting that it cannot
// follow, it refuses by name. See docs/encoder.md.
package encoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/models/tokenizer"
	"github.com/packmul/packmul/pool"
)

// Options configures a model. A nil *Options is the zero value, which follows the folder.
type Options struct {
	Pool     *pool.Pool // nil: pool.Default()
	BF16Math bool       // as in linear.Options
	// Packed names a file that keeps the packed layers, so that later starts only map them. Open writes it if need be.
	Packed string
	// Dimensions keeps only an embedding's first values, as sentence-transformers' truncate_dim does.
	Dimensions int
	// MaxTokens cuts each text to so many tokens, the model's own included.
	MaxTokens int
}

// A Model is safe for concurrent use, and batches its callers' texts together.
// On packmul's own kernels, a text's result is the same bits in any batch.
type Model struct {
	recipe
	weights   *transformer.Model
	tokenizer *tokenizer.Tokenizer
	batcher   *batcher
	calls     gate.Gate
}

// Info describes a model.
type Info struct {
	Dimensions int    // of an embedding; 0 for a classifier or a reranker
	MaxTokens  int    // of a text
	Kernel     string // as in linear.Info
}

var (
	errNotMade = errors.New("encoder: this Model was not made by encoder.Open; use encoder.Open")
	errClosed  = fmt.Errorf("encoder: the model is closed: %w", linear.ErrClosed)
)

// Open loads a model from its folder, which hub.Fetch can give. The folder's weights must not change until Close.
func Open(path string, opts *Options) (*Model, error) {
	m, err := open(path, *cmp.Or(opts, &Options{}))
	if err != nil {
		return nil, fmt.Errorf("encoder: %w", err)
	}
	return m, nil
}

func open(path string, opts Options) (*Model, error) {
	if opts.Dimensions < 0 || opts.MaxTokens < 0 {
		return nil, fmt.Errorf("the options' Dimensions is %d and their MaxTokens %d, and neither may be negative", opts.Dimensions, opts.MaxTokens)
	}
	modules, err := readModules(path)
	if err != nil {
		return nil, err
	}
	checkpoint, err := transformer.Open(modules.transformer)
	if err != nil {
		return nil, err
	}
	m := &Model{}
	opts.Pool = cmp.Or(opts.Pool, pool.Default())
	err = m.load(checkpoint, modules, opts)
	if err == nil {
		m.batcher = newBatcher(m, opts.Pool)
		return m, nil
	}
	if m.weights == nil {
		return nil, errors.Join(err, checkpoint.File.Close())
	}
	return nil, errors.Join(err, m.free())
}

func (m *Model) load(checkpoint *transformer.Checkpoint, modules *modules, opts Options) (err error) {
	if checkpoint.IsGGUF {
		return errors.New("a GGUF file cannot be run as an encoder; use the model's Hugging Face folder")
	}
	if err := m.readSettings(checkpoint, modules, opts); err != nil {
		return err
	}
	opened := make(chan error, 1)
	go func() {
		var err error
		m.tokenizer, err = tokenizer.Open(checkpoint.Path)
		opened <- err
	}()
	layers := linear.Options{BF16Math: opts.BF16Math, Pool: opts.Pool}
	m.weights, err = checkpoint.Load(transformer.Options{Layers: layers, Packed: opts.Packed})
	tokenizerErr := <-opened
	if err != nil || tokenizerErr != nil {
		return cmp.Or(err, tokenizerErr)
	}
	return m.readStages(m.weights, modules, layers, opts.Dimensions)
}

func (m *Model) isMade() bool { return m != nil && m.batcher != nil }

// Embed returns an embedding for each text, after the folder's default prompt if it has one.
func (m *Model) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	return m.embed(ctx, plain, texts)
}

// EmbedQuery is Embed for a search's query, after the folder's prompt for queries. It is a chromem-go EmbeddingFunc.
func (m *Model) EmbedQuery(ctx context.Context, text string) ([]float32, error) {
	vectors, err := m.embed(ctx, query, []string{text})
	if err != nil {
		return nil, err
	}
	return vectors[0], nil
}

// EmbedDocuments is Embed for the texts that are searched, after the folder's prompt for
// documents. With EmbedQuery, it makes the model a langchaingo Embedder.
func (m *Model) EmbedDocuments(ctx context.Context, texts []string) ([][]float32, error) {
	return m.embed(ctx, document, texts)
}

func (m *Model) embed(ctx context.Context, r role, texts []string) ([][]float32, error) {
	if len(m.Labels()) > 0 {
		return nil, errors.New("encoder: this model is a reranker or a classifier (ForSequenceClassification), and gives no embeddings; use Rerank or Classify")
	}
	return m.run(ctx, len(texts), func(i int) (item, error) { return m.single(m.roles[r], texts[i]) })
}

// Rerank returns a logit for each document, in their order. A higher one answers the query better.
func (m *Model) Rerank(ctx context.Context, query string, documents []string) ([]float32, error) {
	if m.isMade() && len(m.Labels()) != 1 {
		return nil, fmt.Errorf("encoder: a reranker has one label, and this model has %d; use a cross-encoder such as cross-encoder/ms-marco-MiniLM-L6-v2", len(m.Labels()))
	}
	logits, err := m.run(ctx, len(documents), func(i int) (item, error) { return m.pair(query, documents[i]) })
	return slices.Concat(logits...), err
}

// Classify returns, for each text, a logit for each of Labels.
func (m *Model) Classify(ctx context.Context, texts []string) ([][]float32, error) {
	if m.isMade() && len(m.Labels()) == 0 {
		return nil, errors.New("encoder: this model has no classifier (ForSequenceClassification); use Embed")
	}
	return m.run(ctx, len(texts), func(i int) (item, error) { return m.single(m.roles[plain], texts[i]) })
}

// Labels returns a classifier's labels, or nil if the model gives embeddings.
func (m *Model) Labels() []string {
	if !m.isMade() {
		return nil
	}
	return slices.Clone(m.weights.Labels)
}

// Info describes the model.
func (m *Model) Info() Info {
	if !m.isMade() {
		return Info{}
	}
	info := Info{MaxTokens: m.roles[plain].limit, Kernel: m.weights.Kernel()}
	if len(m.weights.Labels) == 0 {
		info.Dimensions = m.dimensions
	}
	return info
}

// Close waits for the calls in flight and frees the weights. Later calls get an error
// that matches linear.ErrClosed, and closing again does nothing. The pool stays open.
func (m *Model) Close() (err error) {
	if !m.isMade() {
		return errNotMade
	}
	m.calls.Close(func() {
		m.batcher.close()
		err = m.free()
	})
	return err
}

func (m *Model) free() error {
	for _, stage := range m.stages {
		if stage.Layer != nil {
			stage.Layer.Close()
		}
	}
	return m.weights.Close()
}
