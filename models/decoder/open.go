package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/generate"
	"github.com/packmul/packmul/models/internal/prefix"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
)

const usualParallel = 16

// Open loads a model from a GGUF file, or from its folder, which hub.Fetch can give.
// If its weights are written to before Close, later requests get an error that names the file.
func Open(path string, opts *Options) (*Model, error) {
	return open(func() (*checkpoint.Checkpoint, error) { return checkpoint.Open(path) }, opts)
}

// OpenFS is Open for a folder that is the root of a file system, such as a part of an embed.FS.
func OpenFS(files fs.FS, opts *Options) (*Model, error) {
	return open(func() (*checkpoint.Checkpoint, error) { return checkpoint.OpenFolder(folder.OpenFS(files)) }, opts)
}

func open(opener func() (*checkpoint.Checkpoint, error), opts *Options) (*Model, error) {
	m := &Model{}
	m.vocabulary = sync.OnceValue(m.newVocabulary)
	if err := m.load(opener, *cmp.Or(opts, &Options{})); err != nil {
		return nil, fmt.Errorf("decoder: %w", errors.Join(err, m.free()))
	}
	return m, nil
}

func (o *Options) check() error {
	switch {
	case o.Context < 0 || o.Parallel < 0 || o.CacheBytes < 0:
		return errors.New("none of the options Context, Parallel and CacheBytes may be negative")
	case o.Draft != "" && o.NoSpeculation:
		return errors.New("a Draft is of no use with NoSpeculation; give only one of them")
	}
	return nil
}

func (m *Model) load(opener func() (*checkpoint.Checkpoint, error), opts Options) error {
	if err := opts.check(); err != nil {
		return err
	}
	opts.Pool = cmp.Or(opts.Pool, pool.Default())
	opts.BatchPool = cmp.Or(opts.BatchPool, opts.Pool)
	loading := checkpoint.Options{
		Layers: linear.Options{
			BF16Math: opts.BF16Math, Int16Math: opts.Int16Math,
			Pool: opts.Pool, BatchPool: opts.BatchPool,
		},
		Packed:    opts.Packed,
		Generates: true,
		Log:       opts.Log,
	}
	c, err := opener()
	if err != nil {
		return err
	}
	m.weights, err = loadWeights(c, loading, func() error { return m.readSettings(c, opts) })
	if err != nil {
		return err
	}
	if opts.Draft != "" {
		if err := m.loadDraft(opts.Draft, loading); err != nil {
			return fmt.Errorf("the draft %s: %w", opts.Draft, err)
		}
	}
	sample, _ := m.words.Encode(generate.SampleText, nil) // the copy can do without one
	m.runner, err = generate.NewRunner(generate.Config{
		Model: m.weights, Draft: m.draft, MayGuess: !opts.NoSpeculation, Sample: sample,
		RowPool: opts.Pool, BatchPool: opts.BatchPool,
		Parallel:  cmp.Or(opts.Parallel, usualParallel),
		CacheType: opts.CacheType,
		Limits:    prefix.Limits{Bytes: opts.CacheBytes, Context: opts.Context, ContextOfModel: m.weights.Context},
	})
	if err == nil {
		m.runner.WarmUp()
	}
	return err
}

// ErrNotADecoder is the error of Open for a model that cannot generate.
var ErrNotADecoder = errors.New("the model sees whole texts at once or classifies (by its model_type, " +
	"use_bidirectional_attention or architectures), so it cannot generate; use package encoder")

// loadWeights runs check meanwhile, since a tokenizer takes as long to read as a small model.
func loadWeights(c *checkpoint.Checkpoint, opts checkpoint.Options, check func() error) (*transformer.Model, error) {
	if !c.Causal || len(c.Labels)+len(c.TokenLabels) > 0 {
		return nil, errors.Join(ErrNotADecoder, c.Close())
	}
	return transformer.LoadDuring(c, opts, check)
}

func (m *Model) readSettings(c *checkpoint.Checkpoint, opts Options) (err error) {
	if c.HasFixedContext && opts.Context > c.Context {
		return fmt.Errorf("the model takes at most %d tokens, which is fewer than the context of %d that was asked for",
			c.Context, opts.Context)
	}
	m.words, err = c.Tokenizer()
	if err != nil {
		return err
	}
	if c.GGUF != nil {
		m.template = chat.FromGGUF(c.GGUF, m.words)
	} else {
		m.template = chat.FromFolder(c.Folder, m.words)
	}
	m.defaults, err = generate.ReadDefaults(c, m.words)
	return err
}

func (m *Model) loadDraft(path string, opts checkpoint.Options) error {
	c, err := checkpoint.Open(path)
	if err != nil {
		return err
	}
	opts.Packed = ""
	m.draft, err = loadWeights(c, opts, func() error {
		words, err := c.Tokenizer()
		if err != nil {
			return err
		}
		return words.CheckSameVocabulary(m.words)
	})
	return err
}
