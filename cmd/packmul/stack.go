package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/weights"
)

// A layerName is one item of -layers.
type layerName struct {
	name       string
	activation linear.Activation
}

const layersUsage = "`layers` to apply in order, each NAME or NAME:ACTIVATION (relu, gelu, gelu-tanh or silu)"

func parseLayerName(s string) (l layerName, err error) {
	l.name = s
	if i := strings.LastIndexByte(s, ':'); i >= 0 {
		l.name = strings.TrimSpace(s[:i])
		l.activation, err = parseActivation(strings.TrimSpace(s[i+1:]))
	}
	if l.name == "" {
		return l, errors.New("a layer has no name")
	}
	return l, err
}

// transposedHint suggests the other order of weights, if that would fit.
func transposedHint(wouldFit, transposed bool) string {
	switch {
	case !wouldFit:
		return ""
	case transposed:
		return "; if the weights are stored [out, in], leave out -transposed"
	}
	return "; if the weights are stored [in, out], pass -transposed"
}

// loadStack packs the named layers of a checkpoint, each of which feeds the next.
func loadStack(path string, names []layerName, transposed bool, opts linear.Options) (stack []*linear.Layer, err error) {
	file, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	defer closeAll(file)
	for i, name := range names {
		opts.Activation = name.activation
		layer, err := loadLayer(file, name.name, transposed, opts)
		if err != nil {
			closeAll(stack...)
			return nil, err
		}
		stack = append(stack, layer)
		if i > 0 && stack[i-1].Out() != layer.In() {
			closeAll(stack...)
			return nil, fmt.Errorf("layer %s gives %d values, but %s takes %d%s", names[i-1].name, stack[i-1].Out(),
				name.name, layer.In(), transposedHint(stack[i-1].In() == layer.Out(), transposed))
		}
	}
	return stack, nil
}

func loadLayer(file *weights.File, name string, transposed bool, opts linear.Options) (*linear.Layer, error) {
	// People also give the tensor's whole name, as packmul info lists it.
	if _, err := file.Describe(name); err == nil {
		name = strings.TrimSuffix(name, ".weight")
	}
	w, err := file.Matrix(name + ".weight")
	if err != nil {
		return nil, err
	}
	if transposed {
		w = w.T()
	}
	bias, err := file.Vector(name + ".bias")
	switch {
	case errors.Is(err, weights.ErrNotFound):
	case err != nil:
		return nil, err
	case len(bias) != w.Rows():
		return nil, fmt.Errorf("%s.bias has %d values, but %[1]s.weight has %[3]d outputs and %d inputs%s",
			name, len(bias), w.Rows(), w.Cols(), transposedHint(len(bias) == w.Cols(), transposed))
	}
	return linear.New(w, bias, &opts)
}
