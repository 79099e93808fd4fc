// Package decoder generates text and holds conversations, with a language model's Hugging Face folder or its unquantized GGUF file.
//
// A model batches its callers, reuses what their prompts share, and guesses tokens ahead. On packmul's
// own kernels none of that changes an answer, down to the last bit. See docs/decoder.md.
package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/linear"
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
	// Packed names a file that keeps the packed layers, so that later starts only map them. Open writes it if need be.
	Packed string
	// Log, if set, is told how loading goes, and when the packed file is written.
	Log io.Writer

	Context  int // the most tokens of a prompt and its answer together; 0: the model's own
	Parallel int // the most requests that run at once; 0: 16
	// CacheType is the type of the cached keys and values. A 16-bit type halves their memory, and rounds them.
	CacheType tensor.DType
	// CacheBytes bounds the caches of all requests and kept prefixes. 0 is 2 GiB, or what 4,096 tokens take if that is more.
	CacheBytes int64

	Draft         string // the path of a smaller model with the same vocabulary, which guesses tokens
	NoSpeculation bool
}

// A Model is safe for concurrent use.
type Model struct {
	weights, draft *transformer.Model
	tokenizer      *tokenizer.Tokenizer
	defaults       defaults
	template       func() (*template, error)
	scheduler      *scheduler
	calls          gate.Gate
}

// Info describes a model, and what it has done so far.
type Info struct {
	Kernel            string // as in linear.Info
	Parameters, Bytes int64  // as the checkpoint stores them
	Vocabulary        int
	OwnContext        int // the tokens that the model was trained on
	Context           int // the most that a request can have here, within Options.CacheBytes

	CacheBytes            int64   // held by caches now, or promised to running requests
	Operations, BytesRead float64 // the arithmetic of all passes, and the weights that they have read
}

var (
	errNotMade = errors.New("decoder: this Model was not made by decoder.Open; use decoder.Open")
	errClosed  = fmt.Errorf("decoder: the model is closed: %w", linear.ErrClosed)
)

// Open loads a model from a GGUF file, or from its folder, which hub.Fetch can give. Its weights must not change until Close.
func Open(path string, opts *Options) (*Model, error) {
	m := &Model{}
	if err := m.open(path, *cmp.Or(opts, &Options{})); err != nil {
		return nil, fmt.Errorf("decoder: %w", errors.Join(err, m.free()))
	}
	return m, nil
}

func (m *Model) open(path string, opts Options) (err error) {
	switch {
	case opts.Context < 0 || opts.Parallel < 0 || opts.CacheBytes < 0:
		return errors.New("none of the options Context, Parallel and CacheBytes may be negative")
	case opts.Draft != "" && opts.NoSpeculation:
		return errors.New("a Draft is of no use with NoSpeculation; give only one of them")
	}
	opts.Pool = cmp.Or(opts.Pool, pool.Default())
	opts.BatchPool = cmp.Or(opts.BatchPool, opts.Pool)
	loading := transformer.Options{
		Layers: linear.Options{BF16Math: opts.BF16Math, Pool: opts.Pool, BatchPool: opts.BatchPool}, Packed: opts.Packed, Generates: true, Log: opts.Log,
	}
	m.weights, err = load(path, loading, func(c *transformer.Checkpoint, words *tokenizer.Tokenizer) error {
		if c.IsRigid && opts.Context > c.Context {
			return fmt.Errorf("the model takes at most %d tokens, which is fewer than the context of %d that was asked for", c.Context, opts.Context)
		}
		m.tokenizer = words
		m.template = templateOf(c, words)
		return m.defaults.read(c, words)
	})
	if err != nil {
		return err
	}
	if opts.Draft != "" {
		loading.Packed = ""
		m.draft, err = load(opts.Draft, loading, func(_ *transformer.Checkpoint, words *tokenizer.Tokenizer) error { return m.checkDraft(words) })
		if err != nil {
			return fmt.Errorf("the draft %s: %w", opts.Draft, err)
		}
	}
	m.scheduler, err = newScheduler(m, opts)
	return err
}

// load lets check refuse a model before its weights are read.
func load(path string, opts transformer.Options, check func(*transformer.Checkpoint, *tokenizer.Tokenizer) error) (model *transformer.Model, err error) {
	c, err := transformer.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.File.Close())
		}
	}()
	if !c.Causal {
		return nil, errors.New("the model sees whole texts at once (by its model_type or use_bidirectional_attention), so it cannot generate; use package encoder")
	}
	words, err := tokenizer.Open(c.Path)
	if err != nil {
		return nil, err
	}
	if err := check(c, words); err != nil {
		return nil, err
	}
	return c.Load(opts)
}

func (m *Model) checkDraft(words *tokenizer.Tokenizer) error {
	for id := range max(words.Size(), m.tokenizer.Size()) {
		if words.Token(id) != m.tokenizer.Token(id) {
			return fmt.Errorf("it has another vocabulary: its token %d is %.40q, and the model's is %.40q", id, words.Token(id), m.tokenizer.Token(id))
		}
	}
	return nil
}

func (m *Model) isMade() bool { return m != nil && m.scheduler != nil }

// Tokenizer returns the model's tokenizer.
func (m *Model) Tokenizer() *tokenizer.Tokenizer {
	if !m.isMade() {
		return nil
	}
	return m.tokenizer
}

// Info describes the model.
func (m *Model) Info() Info {
	if !m.isMade() {
		return Info{}
	}
	m.scheduler.mu.Lock()
	info := m.scheduler.totals
	m.scheduler.mu.Unlock()
	w := m.weights
	info.Kernel, info.Parameters, info.Bytes, info.Vocabulary = w.Kernel(), w.Parameters, w.Bytes, w.Vocabulary
	info.OwnContext, info.Context = w.Context, m.scheduler.budget.context
	return info
}

// Close ends the requests in flight, and frees the weights and caches. Those requests and later ones
// get an error that matches linear.ErrClosed. Closing again does nothing, and the pools stay open.
func (m *Model) Close() (err error) {
	if !m.isMade() {
		return errNotMade
	}
	m.calls.Close(func() {
		m.scheduler.close()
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
