package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/prepack"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// A model is a checkpoint, or a file of packed layers, whose layer NAME then stands for a tensor NAME.weight.
type model struct {
	checkpoint *weights.File
	packed     *linear.File
	stored     *prepack.File // the same file, for what linear does not tell
}

func openModel(path string) (m *model, err error) {
	m = &model{}
	m.checkpoint, err = weights.Open(path)
	if err != nil {
		return nil, err
	}
	if format, _ := weights.Metadata[string](m.checkpoint, "format"); format != prepack.FormatName {
		return m, nil
	}
	path = m.checkpoint.Paths()[0]
	m.packed, err = linear.Open(path)
	if err == nil {
		m.stored, err = prepack.Open(path)
	}
	if err != nil {
		closeAll(m)
		return nil, err
	}
	return m, nil
}

func (m *model) Close() error {
	if m.stored != nil {
		m.stored.Close()
	}
	if m.packed != nil {
		closeAll(m.packed)
	}
	return m.checkpoint.Close()
}

const weightEnding = ".weight"

func (m *model) names() []string {
	if m.packed == nil {
		return m.checkpoint.Names()
	}
	names := m.packed.Names()
	for i := range names {
		names[i] += weightEnding
	}
	return names
}

// packedName returns the layer that a name stands for.
func (m *model) packedName(name string) string {
	if layer := strings.TrimSuffix(name, weightEnding); m.stored.Has(layer) {
		return layer
	}
	return name
}

func (m *model) describe(name string) (weights.Tensor, error) {
	if m.packed == nil {
		return m.checkpoint.Describe(name)
	}
	s := m.stored.Describe(m.packedName(name))
	return weights.Tensor{Type: [...]string{"F32", "BF16", "F16"}[s.Original()], Shape: []int{s.Out, s.In}}, nil
}

func (m *model) matrixAt(name string, index ...int) (tensor.Matrix, error) {
	if m.packed == nil {
		return m.checkpoint.MatrixAt(name, index...)
	}
	s, mapping, err := m.stored.Take(m.packedName(name), crew.Of(pool.Default()))
	if err != nil {
		return tensor.Matrix{}, fmt.Errorf("layer %.200q: %w", name, err)
	}
	defer mapping.Release()
	w := view.New(s.Original(), s.Out, s.In)
	return tensor.Matrix(w), s.ReadRows(w, 0)
}

// layer returns a layer with its bias.
func (m *model) layer(name string, transposed bool, opts linear.Options) (*linear.Layer, error) {
	switch {
	case m.packed == nil:
		return loadLayer(m.checkpoint, name, transposed, opts)
	case transposed:
		return nil, usagef("packed layers are already [out, in]; give -transposed to packmul pack instead")
	}
	return m.packed.Layer(m.packedName(name), &opts)
}

// tensorsOf returns the names of a layer's weight and bias. People also give the weight's whole name, as packmul info lists it.
func tensorsOf(file *weights.File, name string) (weight, bias string) {
	weight = strings.TrimSuffix(name, weightEnding) + weightEnding
	if has(file, name) && !has(file, weight) {
		weight = name
	}
	for _, ending := range []string{"weight", "kernel"} {
		if stem, ok := strings.CutSuffix(weight, ending); ok {
			return weight, stem + "bias"
		}
	}
	return weight, weight + ".bias"
}

func has(file *weights.File, name string) bool {
	_, err := file.Describe(name)
	return err == nil
}

func loadLayer(file *weights.File, name string, transposed bool, opts linear.Options) (*linear.Layer, error) {
	weightName, biasName := tensorsOf(file, name)
	w, err := sourceOf(file, weightName, transposed)
	if err != nil {
		return nil, err
	}
	bias, err := file.Vector(biasName)
	switch {
	case errors.Is(err, weights.ErrNotFound):
	case err != nil:
		return nil, err
	case len(bias) != w.Rows():
		return nil, fmt.Errorf("%s has %d values, but %s has %d outputs and %d inputs%s",
			biasName, len(bias), weightName, w.Rows(), w.Cols(), transposedHint(len(bias) == w.Cols(), transposed))
	}
	return linear.NewFrom([]tensor.Source{w}, bias, &opts)
}

// sourceOf leaves a plain matrix in its file until it is packed.
func sourceOf(file *weights.File, name string, transposed bool) (tensor.Source, error) {
	if t, err := file.Describe(name); err != nil || len(t.Shape) < 2 || len(t.Shape) == 2 && !transposed {
		return file.Source(name)
	}
	w, err := file.Flattened(name)
	if transposed {
		w = w.T()
	}
	return w, err
}
