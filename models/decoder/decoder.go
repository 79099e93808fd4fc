// Package decoder generates text and holds conversations, with a language model's Hugging Face folder or its
// unquantized GGUF file.
//
// A model batches its callers, reuses what their prompts share, and guesses tokens ahead. On packmul's
// own kernels none of that changes an answer, down to the last bit. See docs/decoder.md.
package decoder

import (
	"context"
	"errors"
	"io"

	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/generate"
	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/models/tokenizer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Options configures a model. A nil *Options is the zero value, which is a good start.
type Options struct {
	Pool      *pool.Pool // nil: pool.Default()
	BatchPool *pool.Pool // for passes of more than one token; nil: Pool
	BF16Math  bool       // as in linear.Options
	Int16Math bool       // likewise
	// Packed names a file that keeps the packed layers, so that later starts only map them. Open writes it if need be.
	Packed string
	// Log, if set, is told how loading goes, and when the packed file is written.
	Log io.Writer

	Context  int // the most tokens of a prompt and its answer together; 0: the model's own
	Parallel int // the most requests that run at once; 0: 16
	// CacheType is the type of the cached keys and values. A 16-bit type halves their memory, and rounds them.
	CacheType tensor.DType
	// CacheBytes bounds the caches of all requests and kept prefixes. 0 is 2 GiB, or what 4,096 tokens take if that is
	// more, but at most half of the memory that the weights leave within the cgroup's limit, GOMEMLIMIT and the
	// machine.
	CacheBytes int64

	Draft         string // the path of a smaller model with the same vocabulary, which guesses tokens
	NoSpeculation bool
}

// A Model is safe for concurrent use.
type Model struct {
	weights, draft *transformer.Model
	words          *tokenize.Tokenizer
	template       *chat.Template
	defaults       generate.Defaults
	vocabulary     func() *grammar.Vocabulary // which few programs need
	runner         *generate.Runner
	calls          gate.Gate
}

// Info describes a model, and what it has done so far.
type Info struct {
	Kernel            string // as in linear.Info
	Parameters, Bytes int64  // as the checkpoint stores them
	Vocabulary        int
	OwnContext        int      // the tokens that the model was trained on
	Context           int      // the most that a request can have here, within Options.CacheBytes
	Sampling          Sampling // of a request that gives none

	CacheBytes   int64 // held by caches now, or promised to running requests
	OffHeapBytes int64 // of weights and caches outside the Go heap, which the runtime does not count

	// SelfDraftBytes is the size of the 4-bit copy of the weights, from which the model guesses its next tokens.
	// If it is 0, NoSelfDraft says why.
	SelfDraftBytes int64
	NoSelfDraft    string

	Operations, BytesRead float64 // the arithmetic of all exact passes, and the weights that they have read
}

var errNotMade = errors.New("decoder: this Model was not made by decoder.Open; use decoder.Open")

func (m *Model) isMade() bool { return m != nil && m.runner != nil }

// Tokenizer returns the model's tokenizer.
func (m *Model) Tokenizer() *tokenizer.Tokenizer {
	if !m.isMade() {
		return nil
	}
	return (*tokenizer.Tokenizer)(m.words)
}

// Info describes the model.
func (m *Model) Info() Info {
	if !m.isMade() {
		return Info{}
	}
	totals := m.runner.Totals()
	info := Info{
		Kernel:         m.weights.Kernel(),
		Parameters:     m.weights.Parameters,
		Bytes:          m.weights.Bytes,
		Vocabulary:     m.weights.Vocabulary,
		OwnContext:     m.weights.Context,
		Context:        m.runner.Budget.Context,
		Sampling:       Sampling(m.defaults.Sampling),
		CacheBytes:     totals.CacheBytes,
		OffHeapBytes:   m.weights.OffHeapBytes() + totals.HeldBytes + totals.SelfDraft.Bytes,
		SelfDraftBytes: totals.SelfDraft.Bytes,
		NoSelfDraft:    totals.SelfDraft.WhyNot,
		Operations:     totals.Operations,
		BytesRead:      totals.BytesRead,
	}
	if m.draft != nil {
		info.OffHeapBytes += m.draft.OffHeapBytes()
	}
	return info
}

// Check returns why every request would fail, or nil. That is so once the model is closed, or its files have changed.
func (m *Model) Check() error {
	if err := m.enter(context.Background()); err != nil {
		return err
	}
	defer m.calls.Leave()
	return m.weights.CheckFiles()
}

// Close ends the requests in flight, and frees the weights and caches. Those requests and later ones
// get an error that matches linear.ErrClosed. Closing again does nothing, and the pools stay open.
func (m *Model) Close() (err error) {
	if !m.isMade() {
		return errNotMade
	}
	m.calls.Close(func() {
		m.runner.Close()
		err = m.free()
	})
	return err
}

func (m *Model) free() (err error) {
	for _, model := range []*transformer.Model{m.weights, m.draft} {
		if model != nil {
			err = errors.Join(err, model.Close())
		}
	}
	return err
}
