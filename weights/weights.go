// Package weights reads model checkpoints: safetensors, whole or in shards, and
// GGUF versions 2 and 3, whole or split.
//
// Opening reads only headers, and checks every size against the file. A checkpoint may
// have up to 4,096 files, and in all of them together 100 MB of headers, 262,144
// tensors of rank 16 or less, and as many metadata keys.
package weights

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/internal/threads/gate"
)

// ErrNotFound means that a checkpoint has no tensor or metadata key of that name.
var ErrNotFound = errors.New("not found")

type parts = watch.Handle

// File is an open checkpoint. It is safe for concurrent use.
// If one of its files is written to meanwhile, every later read from that file is an error.
type File struct {
	path    string
	files   fs.FS
	paths   []string
	closers []io.Closer
	parts
	header
	reads gate.Gate
}

// Open opens a checkpoint: a safetensors or GGUF file, any part of a split GGUF,
// the index of safetensors shards, or a folder that holds one model. The format
// comes from the content, not the name.
func Open(path string) (*File, error) { return open(system{}, path) }

// Close closes the checkpoint's files. Matrices and vectors stay valid.
func (f *File) Close() (err error) {
	f.reads.Close(func() {
		for _, part := range f.closers {
			err = errors.Join(err, part.Close())
		}
	})
	return err
}

// Paths returns the files that were opened, the index first if there is one. A model's other files lie beside it.
func (f *File) Paths() (paths []string) {
	for _, path := range f.paths {
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Names returns the names of all tensors, sorted, whatever their type and rank.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.tensors)) }

// Tensor describes a tensor as it is stored.
type Tensor struct {
	Type  string // as the format spells it: "F32", "BF16", "I64", "Q8_0"
	Shape []int  // outermost first, as in PyTorch
}

// Describe returns a tensor's type and shape, without reading it.
func (f *File) Describe(name string) (Tensor, error) {
	e, err := f.entry(name)
	if err != nil {
		return Tensor{}, err
	}
	return Tensor{Type: e.Type, Shape: slices.Clone(e.Shape)}, nil
}

// A notFoundError finds the nearest name only if it is printed, since callers also ask for what may be absent.
type notFoundError struct {
	file       *File
	kind, name string
	known      iter.Seq[string]
}

func (e *notFoundError) Unwrap() error { return ErrNotFound }

func (e *notFoundError) Error() string {
	hint := "there are none"
	if known := slices.Sorted(e.known); len(known) > 0 {
		hint = fmt.Sprintf("the nearest is %.200q", text.Nearest(e.name, known))
	}
	return e.file.errorf("%s %q: %w; %s", e.kind, e.name, ErrNotFound, hint).Error()
}

func (f *File) entry(name string) (*entry, error) {
	if e := f.find(name); e != nil {
		return e, nil
	}
	return nil, &notFoundError{f, "tensor", name, maps.Keys(f.tensors)}
}

func (f *File) errorf(format string, args ...any) error {
	return fmt.Errorf("weights: %s: %w", text.Plain(f.path), fmt.Errorf(format, args...))
}
