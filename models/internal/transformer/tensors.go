package transformer

import (
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// A loader reads tensors. It takes each layer from a file of packed ones, if it has that. It keeps the first error.
type loader struct {
	*Model
	opts       Options
	packed     *linear.File
	onlyChecks bool
	used       map[string]bool
	err        error
}

func (l *loader) reads() bool { return l.err == nil && !l.onlyChecks }

func has(file *weights.File, name string) bool {
	_, err := file.Describe(name)
	return err == nil
}

// sharesTable reports whether the table of words is the head. As in transformers, a checkpoint's own head comes first.
func (d *Description) sharesTable(file *weights.File) bool {
	return d.tied && !has(file, d.names.head+".weight")
}

const anySize = -1

// check makes sure of a tensor's type and shape, and returns its first size.
func (l *loader) check(name string, shape ...int) int {
	if l.err != nil {
		return 0
	}
	t, err := l.file.Describe(name)
	size := map[string]int64{"F64": 8, "F32": 4, "F16": 2, "BF16": 2}[t.Type]
	if shape[0] == anySize && len(t.Shape) > 0 && t.Shape[0] > 0 {
		shape[0] = t.Shape[0]
	}
	switch {
	case err != nil:
		l.err = fmt.Errorf("the model lacks the tensor %q", name)
	case size == 0:
		l.err = fmt.Errorf("tensor %q is quantized or of another type, %.40q; %s", name, t.Type, getUnquantized)
	case !slices.Equal(t.Shape, shape):
		l.err = fmt.Errorf("tensor %q has shape %v, but the model's sizes give %v", name, t.Shape, shape)
	case !l.used[name]:
		values := int64(1)
		for _, n := range shape {
			values *= int64(n)
		}
		l.used[name], l.Parameters, l.Bytes = true, l.Parameters+values, l.Bytes+values*size
	}
	return shape[0]
}

func (l *loader) source(name string) (s tensor.Source) {
	if l.reads() {
		s, l.err = l.file.Source(name)
	}
	return s
}

func (l *loader) vector(name string, size int) (v []float32) {
	l.check(name, size)
	if l.reads() {
		v, l.err = l.file.Vector(name)
	}
	return v
}

func (l *loader) readNorm(at, stem string, size int) (n norm) {
	if stem == "" {
		return n
	}
	gain, bias := at+stem+".weight", at+stem+".bias"
	if has(l.file, at+stem+".gamma") { // as the first BERTs name them
		gain, bias = at+stem+".gamma", at+stem+".beta"
	}
	n.gain = l.vector(gain, size)
	if l.norm == layerNorm {
		n.bias = l.vector(bias, size)
	}
	if l.norm == rmsNormFromOne {
		for i := range n.gain {
			n.gain[i]++
		}
	}
	return n
}

// layer makes one layer of parts that read the same input, so that they take one call. One tensor may hold them all.
func (l *loader) layer(at string, names layerNames, activation linear.Activation, in int, outs ...int) *linear.Layer {
	if len(names.stems) == 1 {
		all := 0
		for _, out := range outs {
			all += out
		}
		outs = []int{all}
	}
	var stems []string
	var bias []float32
	for i, stem := range names.stems {
		shape := []int{outs[i], in}
		if l.transposed {
			slices.Reverse(shape)
		}
		l.check(at+stem+".weight", shape...)
		stems = append(stems, at+stem)
		if names.biased {
			bias = append(bias, l.vector(at+stem+".bias", outs[i])...)
		}
	}
	return l.pack(stems[0], stems, l.transposed, bias, activation)
}

func (l *loader) pack(name string, stems []string, transposed bool, bias []float32, activation linear.Activation) (layer *linear.Layer) {
	opts := l.opts.Layers
	opts.Activation = activation
	var sources []tensor.Source
	for _, stem := range stems {
		source := l.source(stem + ".weight")
		if transposed && l.reads() && l.packed == nil {
			var stored tensor.Matrix
			stored, l.err = l.file.Matrix(stem + ".weight")
			source = stored.T()
		}
		sources = append(sources, source)
	}
	switch {
	case !l.reads():
		return nil
	case l.packed != nil:
		layer, l.err = l.packed.Layer(name, &opts)
	default:
		layer, l.err = linear.NewFrom(sources, bias, &opts)
	}
	if l.err == nil {
		l.layers[name], l.packedBytes[layer] = layer, layer.Info().PackedBytes
	}
	return layer
}
