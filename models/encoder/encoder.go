// Package encoder gives texts their embeddings, reranks and classifies them, and finds entities and answers in them,
// with a model's Hugging Face folder.
//
// Its results are those of sentence-transformers and transformers in float32. A setting that it cannot
// follow, it refuses by name. See docs/encoder.md.
package encoder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
)

// Options configures a model. A nil *Options is the zero value, which follows the folder.
type Options struct {
	Pool      *pool.Pool // nil: pool.Default()
	BF16Math  bool       // as in linear.Options
	Int16Math bool       // likewise
	// Packed names a file that keeps the packed layers, so that later starts only map them. Open writes it if need be.
	Packed string
	// Dimensions keeps only an embedding's first values, as sentence-transformers' truncate_dim does.
	Dimensions int
	// MaxTokens cuts each text to so many tokens, the model's own included.
	MaxTokens int
	// These go before queries and documents, in place of the folder's own prompts. E5's are "query: " and "passage: ".
	QueryPrompt, DocumentPrompt string
}

// A Model is safe for concurrent use, and batches its callers' texts together.
// On packmul's own kernels, a text's result is the same bits in any batch.
type Model struct {
	pipeline
	weights *transformer.Model
	words   *tokenize.Tokenizer
	batcher *batcher
	calls   gate.Gate
}

// Info describes a model.
type Info struct {
	Dimensions int    // of an embedding; 0 for a classifier or a reranker
	MaxTokens  int    // of a text
	Kernel     string // as in linear.Info
	// IsMultiLabel says that a classifier judges each label on its own, so its logits take a sigmoid and no softmax.
	IsMultiLabel bool
	// QueryPrompt and DocumentPrompt are those in effect, from the options or the folder.
	QueryPrompt, DocumentPrompt string
	// OffHeapBytes is the size of the weights outside the Go heap, which the runtime does not count.
	OffHeapBytes int64
}

var (
	errNotMade = errors.New("encoder: this Model was not made by encoder.Open; use encoder.Open")
	errClosed  = fmt.Errorf("encoder: the model is closed: %w", linear.ErrClosed)
)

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

var errIsClassifier = errors.New("encoder: this model is a reranker or a classifier (ForSequenceClassification), " +
	"and gives no embeddings; use Rerank or Classify")

func (m *Model) embed(ctx context.Context, r role, texts []string) ([][]float32, error) {
	if len(m.Labels()) > 0 {
		return nil, errIsClassifier
	}
	return m.run(ctx, len(texts), func(i int) (item, error) {
		next, err := m.single(ctx, m.roles[r], texts[i])
		return next.at(i), err
	})
}

// Rerank returns a logit for each document, in their order. A higher one answers the query better.
func (m *Model) Rerank(ctx context.Context, query string, documents []string) ([]float32, error) {
	if m.isMade() && len(m.Labels()) != 1 {
		return nil, fmt.Errorf("encoder: a reranker has one label, and this model%s has %d; "+
			"use a cross-encoder such as cross-encoder/ms-marco-MiniLM-L6-v2", m.className(), len(m.Labels()))
	}
	first := m.firstOfPairs(query)
	logits, err := m.run(ctx, len(documents), func(i int) (item, error) {
		next, err := m.pair(ctx, first, documents[i])
		return next.at(i), err
	})
	return slices.Concat(logits...), err
}

// Classify returns, for each text, a logit for each of Labels.
func (m *Model) Classify(ctx context.Context, texts []string) ([][]float32, error) {
	if m.isMade() && len(m.Labels()) == 0 {
		return nil, fmt.Errorf("encoder: this model%s has no classifier of whole texts (ForSequenceClassification)",
			m.className())
	}
	return m.run(ctx, len(texts), func(i int) (item, error) {
		next, err := m.single(ctx, m.roles[plain], texts[i])
		return next.at(i), err
	})
}

// className names the model's own head, for a call that wants another.
func (m *Model) className() string {
	if m.weights.Class == "" {
		return ""
	}
	return fmt.Sprintf(", a %.80s,", m.weights.Class)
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
	info := Info{
		MaxTokens:      m.roles[plain].limit,
		IsMultiLabel:   m.weights.IsMultiLabel,
		Kernel:         m.weights.Kernel(),
		QueryPrompt:    m.roles[query].prompt,
		DocumentPrompt: m.roles[document].prompt,
		OffHeapBytes:   m.weights.OffHeapBytes(),
	}
	if len(m.weights.Labels) == 0 {
		info.Dimensions = m.dimensions
	}
	return info
}

// Check returns why every call would fail, or nil. That is so once the model is closed, or its files have changed.
func (m *Model) Check() error {
	if !m.isMade() {
		return errNotMade
	}
	if !m.calls.Enter() {
		return errClosed
	}
	defer m.calls.Leave()
	return m.weights.CheckFiles()
}

// Close waits for the calls in flight and frees the weights. Later calls get an error
// that matches linear.ErrClosed, and closing again does nothing. The pool stays open.
func (m *Model) Close() (err error) {
	if !m.isMade() {
		return errNotMade
	}
	m.calls.Close(func() {
		m.batcher.running.Wait()
		err = m.weights.Close()
	})
	return err
}
