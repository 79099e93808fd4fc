package transformer

import (
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A loader reads tensors. It takes each layer from a file of packed ones, if it has that. It keeps the first error.
type loader struct {
	*Model
	opts          Options
	packed        *linear.File
	onlyChecks    bool
	used, updated map[string]bool // tensors, and modules that an adapter may change
	err           error
}

func (l *loader) reads() bool { return l.err == nil && !l.onlyChecks }

const anySize = -1

const getUnquantized = "get the model that it was made from, in F32, F16 or BF16"

var valueBytes = map[string]int64{"F64": 8, "F32": 4, "F16": 2, "BF16": 2}

// checkShape makes sure of a tensor's type and shape, and returns its first size.
func (l *loader) checkShape(name string, shape ...int) int {
	if l.err != nil {
		return 0
	}
	t, err := l.tensors.describe(name)
	if shape[0] == anySize && len(t.Shape) > 0 && t.Shape[0] > 0 {
		shape[0] = t.Shape[0]
	}
	switch {
	case err != nil:
		l.err = fmt.Errorf("the model lacks the tensor %q", name)
	case valueBytes[t.Type] == 0:
		l.err = fmt.Errorf("tensor %q is quantized or of another type, %.40q; %s", name, t.Type, getUnquantized)
	case !slices.Equal(t.Shape, shape):
		l.err = fmt.Errorf("tensor %q has shape %v, but the model's sizes give %v", name, t.Shape, shape)
	case !l.used[name]:
		values := int64(1)
		for _, n := range shape {
			values *= int64(n)
		}
		l.used[name] = true
		l.Parameters += values
		l.Bytes += values * valueBytes[t.Type]
	}
	return shape[0]
}

func (l *loader) source(w weight) (s tensor.Source) {
	l.updated[w.module] = true
	if l.reads() {
		s, l.err = l.tensors.source(w)
	}
	return s
}

func (l *loader) vector(name string, size int) (v []float32) {
	l.checkShape(name, size)
	if l.reads() {
		v, l.err = l.tensors.vector(name)
	}
	return v
}

// flattened reads a tensor whole, with a row for each index of its first dimension.
func (l *loader) flattened(name string, shape ...int) (m tensor.Matrix) {
	l.checkShape(name, shape...)
	if l.reads() {
		stored := l.tensors.find(name)
		m, l.err = stored.file.Flattened(stored.name)
	}
	return m
}

func (l *loader) readWhole(source tensor.Source, dtype tensor.DType) tensor.Matrix {
	m := tensor.New(dtype, source.Rows(), source.Cols())
	l.err = source.ReadRows(m, 0)
	return m
}

// table reads a small table whole, as float32. One with no name is empty.
func (l *loader) table(stem string, width int) tensor.Matrix {
	if stem == "" {
		return tensor.Matrix{}
	}
	name := l.prefix + stem + ".weight"
	l.checkShape(name, anySize, width)
	source := l.source(weight{name: name, module: name})
	if !l.reads() {
		return tensor.Matrix{}
	}
	return l.readWhole(source, tensor.Float32)
}
