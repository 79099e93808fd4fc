// Package checkpoint opens a model's files, and reads their tensors into layers, which it can keep in a packed file.
package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/weights"
)

// A Checkpoint is a model's open files, and their description.
type Checkpoint struct {
	*family.Description
	// Folder has the model's settings, unless they are in GGUF.
	Folder *folder.Folder
	GGUF   *weights.File

	tensors *tensors
	// noWeights waits for Load, so that a model's settings can be refused before its weights are downloaded.
	noWeights error
}

// Open reads the settings of a model's folder, GGUF file or safetensors file, but none of its weights.
// The caller closes the checkpoint, unless Load succeeds.
func Open(path string) (*Checkpoint, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w; hub.Fetch turns a model's name into its folder", err)
	}
	if info.IsDir() {
		return OpenFolder(folder.Open(path))
	}
	file, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	return describe(folder.Open(filepath.Dir(path)), file)
}

// OpenFolder is Open for a folder.
func OpenFolder(f *folder.Folder) (*Checkpoint, error) {
	config := f.Settings(folder.Config)
	name := folder.WeightsName(config)
	hasOwnWeights := name != "" || f.Has(folder.Weights) || f.Has(folder.WeightsIndex)
	if f.Has(folder.AdapterConfig) && !hasOwnWeights && (!config.Exists || f.Has(folder.AdapterWeights)) {
		return nil, f.OnlyAdapter()
	}
	file, err := f.OpenWeights(name)
	if err == nil {
		if dir := filepath.Dir(file.Paths()[0]); name == "" && f.Dir != "" && dir != filepath.Clean(f.Dir) {
			f = folder.Open(dir) // a snapshot of the repository that was named
		}
		return describe(f, file)
	}
	if !config.Exists || !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c := &Checkpoint{Folder: f, noWeights: err}
	c.Description, err = family.OfFolder(f, nil)
	return c, err
}

func describe(f *folder.Folder, file *weights.File) (*Checkpoint, error) {
	c := &Checkpoint{tensors: newTensors(file)}
	_, err := weights.Metadata[string](file, "general.architecture")
	if err == nil {
		c.GGUF = file
		c.Description, err = family.OfGGUF(file)
	} else {
		c.Folder = f
		err = c.describeWithAdapter()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Checkpoint) describeWithAdapter() (err error) {
	f := c.Folder
	if f.Has(folder.AdapterConfig) && filepath.Base(c.tensors.file.Paths()[0]) == folder.AdapterWeights {
		return f.OnlyAdapter()
	}
	if settings := f.Settings(folder.AdapterConfig); settings.Exists {
		if err := c.openAdapter(settings); err != nil {
			return err
		}
	}
	c.Description, err = family.OfFolder(f, c.tensors.names())
	return err
}

func (c *Checkpoint) openAdapter(s *folder.Settings) error {
	settings := readAdapterSettings(s)
	if s.Err() != nil {
		return fmt.Errorf("the model's adapter cannot be merged: %w", s.Err())
	}
	file, err := c.Folder.OpenWeights(folder.AdapterWeights)
	if err != nil {
		return fmt.Errorf("the model has an adapter, whose weights must be in safetensors: %w", err)
	}
	return c.tensors.addAdapter(file, settings)
}

// Close closes the files.
func (c *Checkpoint) Close() error {
	if c.tensors == nil {
		return nil
	}
	return c.tensors.close()
}

// Tokenizer reads the model's tokenizer.
func (c *Checkpoint) Tokenizer() (words *tokenize.Tokenizer, err error) {
	if c.GGUF != nil {
		words, err = tokenize.OpenGGUF(c.GGUF)
	} else {
		words, err = tokenize.OpenFolder(c.Folder)
	}
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return words, nil
}
