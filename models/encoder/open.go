package encoder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
)

// Open loads a model from its folder, which hub.Fetch can give.
// If its weights are written to before Close, later calls get an error that names the file.
func Open(path string, opts *Options) (*Model, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return open(folder.Open(path), checkpoint.OpenFolder, opts)
	}
	ofFile := func(*folder.Folder) (*checkpoint.Checkpoint, error) { return checkpoint.Open(path) }
	return open(folder.Open(filepath.Dir(path)), ofFile, opts)
}

// OpenFS is Open for a folder that is the root of a file system. So a model can be embedded in a program, with
// fs.Sub of an embed.FS.
func OpenFS(files fs.FS, opts *Options) (*Model, error) {
	return open(folder.OpenFS(files), checkpoint.OpenFolder, opts)
}

type opener func(*folder.Folder) (*checkpoint.Checkpoint, error)

func open(root *folder.Folder, checkpointIn opener, opts *Options) (*Model, error) {
	m := &Model{}
	if err := m.open(root, checkpointIn, *cmp.Or(opts, &Options{})); err != nil {
		return nil, fmt.Errorf("encoder: %w", err)
	}
	return m, nil
}

func (m *Model) open(root *folder.Folder, checkpointIn opener, opts Options) error {
	if opts.Dimensions < 0 || opts.MaxTokens < 0 {
		return fmt.Errorf("the options' Dimensions is %d and their MaxTokens %d, and neither may be negative",
			opts.Dimensions, opts.MaxTokens)
	}
	modules, err := readModules(root)
	if err != nil {
		return err
	}
	c, err := checkpointIn(modules.transformer)
	if err != nil {
		return err
	}
	if !modules.isListed && c.Folder != nil && c.Folder.Dir != root.Dir { // a repository's folder has led to a snapshot
		modules, err = readModules(c.Folder)
	}
	opts.Pool = cmp.Or(opts.Pool, pool.Default())
	if err == nil {
		err = m.readSettings(c, modules, opts)
	}
	if err != nil {
		return errors.Join(err, c.Close())
	}
	return m.load(c, modules, opts)
}

// load closes the checkpoint if it fails.
func (m *Model) load(c *checkpoint.Checkpoint, modules *modules, opts Options) (err error) {
	readTokenizer := func() (err error) {
		m.words, err = c.Tokenizer()
		if err != nil {
			return err
		}
		return m.readJudge(c, m.words)
	}
	// An encoder has no single rows, for which a thin layer would take narrower panels.
	layers := linear.Options{
		BF16Math: opts.BF16Math, Int16Math: opts.Int16Math,
		Pool: pool.Serial(), BatchPool: cmp.Or(opts.Pool, pool.Default()),
	}
	m.weights, err = transformer.LoadDuring(c, checkpoint.Options{Layers: layers, Packed: opts.Packed}, readTokenizer)
	if err != nil {
		return err
	}
	if m.byTokens {
		err = scoreByTokens(m.weights, modules, m.words, layers)
		modules.rest = nil
	}
	if err == nil {
		err = m.readStages(m.weights, modules, layers, opts.Dimensions)
	}
	if err != nil {
		return errors.Join(err, m.weights.Close())
	}
	m.batcher = newBatcher(m, opts.Pool)
	return nil
}
