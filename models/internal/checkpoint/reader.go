package checkpoint

import (
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/tensor"
)

// A Reader reads tensors. It takes each layer from a file of packed ones, if it has that.
type Reader struct {
	Options Options
	Err     error // the first

	weights       *Weights
	packed        *linear.File
	onlyChecks    bool
	used, updated map[string]bool // tensors, and modules that an adapter may change
}

// Reads reports whether the reader gives values. It gives none after an error, or while it only checks.
func (r *Reader) Reads() bool { return r.Err == nil && !r.onlyChecks }

// Has reports whether there is such a tensor.
func (r *Reader) Has(name string) bool { return r.weights.Has(name) }

// AnySize stands for a tensor's first size.
const AnySize = -1

var valueBytes = map[string]int64{"F64": 8, "F32": 4, "F16": 2, "BF16": 2}

// CheckShape makes sure of a tensor's type and shape, and returns its first size.
func (r *Reader) CheckShape(name string, shape ...int) int {
	if r.Err != nil {
		return 0
	}
	t, err := r.weights.tensors.describe(name)
	if shape[0] == AnySize && len(t.Shape) > 0 && t.Shape[0] > 0 {
		shape[0] = t.Shape[0]
	}
	switch {
	case err != nil:
		r.Err = fmt.Errorf("the model lacks the tensor %q", name)
	case valueBytes[t.Type] == 0:
		r.Err = fmt.Errorf("tensor %q is quantized or of another type, %.40q; %s", name, t.Type, family.GetUnquantized)
	case !slices.Equal(t.Shape, shape):
		r.Err = fmt.Errorf("tensor %q has shape %v, but the model's sizes give %v", name, t.Shape, shape)
	case !r.used[name]:
		values := int64(1)
		for _, n := range shape {
			values *= int64(n)
		}
		r.used[name] = true
		r.weights.Parameters += values
		r.weights.Bytes += values * valueBytes[t.Type]
	}
	return shape[0]
}

// Source returns a weight, which it does not read yet.
func (r *Reader) Source(w Weight) (s tensor.Source) {
	r.updated[w.Module] = true
	if r.Reads() {
		s, r.Err = r.weights.tensors.source(w)
	}
	return s
}

// Vector reads a tensor of one dimension.
func (r *Reader) Vector(name string, size int) (v []float32) {
	r.CheckShape(name, size)
	if r.Reads() {
		v, r.Err = r.weights.tensors.vector(name)
	}
	return v
}

// Flattened reads a tensor whole, with a row for each index of its first dimension.
func (r *Reader) Flattened(name string, shape ...int) (m tensor.Matrix) {
	r.CheckShape(name, shape...)
	if r.Reads() {
		stored := r.weights.tensors.find(name)
		m, r.Err = stored.file.Flattened(stored.name)
	}
	return m
}

func (r *Reader) readWhole(source tensor.Source, dtype tensor.DType) tensor.Matrix {
	m := tensor.New(dtype, source.Rows(), source.Cols())
	r.Err = source.ReadRows(m, 0)
	return m
}

// Table reads a small table whole, as float32.
func (r *Reader) Table(name string, width int) tensor.Matrix {
	r.CheckShape(name, AnySize, width)
	source := r.Source(Weight{Name: name, Module: name})
	if !r.Reads() {
		return tensor.Matrix{}
	}
	return r.readWhole(source, tensor.Float32)
}

// A partOf views a run of a source.
type partOf struct {
	tensor.Source
	family.Run
}

func (p partOf) Rows() int { return p.Count }

func (p partOf) ReadRows(dst tensor.Matrix, first int) error {
	return p.Source.ReadRows(dst, p.First+first)
}

// arrange puts the rows of a layer's tensors in its order.
func arrange(l family.Layer, sources []tensor.Source, biases [][]float32) (parts []tensor.Source, bias []float32) {
	if l.Order == nil {
		return sources, slices.Concat(biases...)
	}
	for _, run := range l.Order {
		parts = append(parts, partOf{sources[run.Stem], run})
		if l.Biased {
			bias = append(bias, biases[run.Stem][run.First:][:run.Count]...)
		}
	}
	return parts, bias
}

// Pack makes a layer, which has a name in packed files, and also returns its bias.
func (r *Reader) Pack(name string, l family.Layer, weights []Weight, biases [][]float32) (*linear.Layer, []float32) {
	var sources []tensor.Source
	for _, w := range weights {
		source := r.Source(w)
		if w.IsTransposed && r.Reads() && r.packed == nil {
			source = r.readWhole(source, source.DType()).T()
		}
		sources = append(sources, source)
	}
	if !r.Reads() {
		return nil, nil
	}
	sources, bias := arrange(l, sources, biases)
	opts := r.Options.Layers
	opts.Activation = l.Activation
	var layer *linear.Layer
	if r.packed != nil {
		layer, r.Err = r.packed.Layer(name, &opts)
	} else {
		layer, r.Err = linear.NewFrom(sources, bias, &opts)
	}
	if r.Err == nil {
		r.weights.named[name] = layer
	}
	return layer, bias
}
