// Package weights reads model checkpoints: safetensors, whole or in shards, and
// GGUF versions 2 and 3, whole or split.
//
// Opening reads only headers, and checks every size against the file. A header
// may have up to 100 MB, and a checkpoint up to 262,144 tensors of rank 16 or
// less, as many metadata keys, and 4,096 files.
package weights

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/packmul/packmul/internal/gate"
	"github.com/packmul/packmul/internal/text"
	"github.com/packmul/packmul/tensor"
)

const (
	maxHeaderBytes = 100_000_000
	maxTensors     = 1 << 18
	maxRank        = 16
	maxFiles       = 4096
)

// ErrNotFound means that a checkpoint has no tensor or metadata key of that name.
var ErrNotFound = errors.New("not found")

// File is an open checkpoint. It is safe for concurrent use.
type File struct {
	path     string
	parts    []*os.File
	tensors  map[string]*entry
	metadata map[string]metadataValue
	reads    gate.Gate
}

// Open opens a checkpoint: a safetensors or GGUF file, any part of a split GGUF,
// the index of safetensors shards, or a folder that holds one model. The format
// comes from the content, not the name.
func Open(path string) (*File, error) {
	f := &File{path: path}
	if err := f.load(path); err != nil {
		_ = f.Close() // the first error is the one to report
		return nil, fmt.Errorf("weights: %w", err)
	}
	return f, nil
}

// Close closes the checkpoint's files. Matrices and vectors stay valid.
func (f *File) Close() (err error) {
	f.reads.Close(func() {
		for _, part := range f.parts {
			err = errors.Join(err, part.Close())
		}
	})
	return err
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
	e := f.tensors[name]
	if e == nil {
		return Tensor{}, f.notFound("tensor", name, f.Names())
	}
	return Tensor{Type: e.Type, Shape: slices.Clone(e.Shape)}, nil
}

// Matrix reads a tensor of rank 2, which is [out, in] from either format. F32,
// F16 and BF16 keep their type, and F64 becomes float32. The caller owns the memory.
func (f *File) Matrix(name string) (tensor.Matrix, error) { return f.read(name, 2, "matrix") }

// Vector reads a tensor of rank 1, of any type that Matrix reads, as float32.
func (f *File) Vector(name string) ([]float32, error) {
	m, err := f.read(name, 1, "vector")
	if err != nil {
		return nil, err
	}
	if m.DType() != tensor.Float32 {
		m = m.Convert(tensor.Float32)
	}
	return tensor.Data[float32](m), nil
}

func (f *File) read(name string, rank int, kind string) (tensor.Matrix, error) {
	if !f.reads.Enter() {
		return tensor.Matrix{}, f.errorf("%w", os.ErrClosed)
	}
	defer f.reads.Leave()
	e := f.tensors[name]
	if e == nil {
		return tensor.Matrix{}, f.notFound("tensor", name, f.Names())
	}
	dtype, err := e.dtype()
	if err == nil && len(e.Shape) != rank {
		err = fmt.Errorf("is %s with shape %v, not a %s", e.Type, e.Shape, kind)
	}
	var m tensor.Matrix
	if err == nil {
		m, err = e.read(dtype)
	}
	if err != nil {
		return tensor.Matrix{}, f.errorf("tensor %q %w", name, err)
	}
	return m, nil
}

func (f *File) notFound(kind, name string, known []string) error {
	if len(known) == 0 {
		return f.errorf("%s %q: %w; there are none", kind, name, ErrNotFound)
	}
	return f.errorf("%s %q: %w; the nearest is %.200q", kind, name, ErrNotFound, text.Nearest(name, known))
}

func (f *File) errorf(format string, args ...any) error {
	return fmt.Errorf("weights: %s: %w", text.Plain(f.path), fmt.Errorf(format, args...))
}
