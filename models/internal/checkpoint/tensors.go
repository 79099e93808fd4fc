package checkpoint

import (
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// tensors are a checkpoint's, by the names that transformers would give them, with any adapter merged in.
type tensors struct {
	file    *weights.File
	stored  map[string]storedTensor
	adapter *adapter // or nil
}

// A storedTensor is a file, and a tensor's name there.
type storedTensor struct {
	file *weights.File
	name string
}

// wrappers are what torch.compile and DataParallel put before a name.
var wrappers = regexp.MustCompile(`^((_orig_mod|module)\.)+|\b_orig_mod\.`)

func newTensors(file *weights.File) *tensors {
	t := &tensors{file: file, stored: map[string]storedTensor{}}
	for _, name := range file.Names() {
		plain := wrappers.ReplaceAllString(name, "")
		if _, isTaken := t.stored[plain]; isTaken {
			plain = "a second " + plain // which no model has a place for
		}
		t.stored[plain] = storedTensor{file, name}
	}
	return t
}

func (t *tensors) names() []string { return slices.Sorted(maps.Keys(t.stored)) }

// find also gives a name that is not listed, since a file can have it as an alias.
func (t *tensors) find(name string) storedTensor {
	stored, isListed := t.stored[name]
	if !isListed {
		return storedTensor{t.file, name}
	}
	return stored
}

func (t *tensors) describe(name string) (weights.Tensor, error) {
	stored := t.find(name)
	return stored.file.Describe(stored.name)
}

func (t *tensors) has(name string) bool {
	_, err := t.describe(name)
	return err == nil
}

func (t *tensors) vector(name string) ([]float32, error) {
	stored := t.find(name)
	return stored.file.Vector(stored.name)
}

// A Weight is a matrix of one module. Its name is another module's if the two share a tensor.
type Weight struct {
	Name, Module string
	IsTransposed bool  // whether it is a layer's, and is stored [in, out]
	Index        []int // of its matrix, if the tensor is a stack of them
}

func (t *tensors) source(w Weight) (tensor.Source, error) {
	stored := t.find(w.Name)
	base, err := stored.file.Source(stored.name, w.Index...)
	if err != nil || t.adapter == nil {
		return base, err
	}
	return t.adapter.apply(w, base)
}

func (t *tensors) files() []*watch.File {
	files := slices.Clone(watch.Of(t.file))
	if t.adapter != nil {
		files = append(files, watch.Of(t.adapter.file)...)
	}
	return files
}

func (t *tensors) fileCount() int {
	if t.adapter == nil {
		return len(t.file.Paths())
	}
	return len(t.file.Paths()) + len(t.adapter.file.Paths())
}

func (t *tensors) close() error {
	if t.adapter == nil {
		return t.file.Close()
	}
	return errors.Join(t.file.Close(), t.adapter.file.Close())
}
