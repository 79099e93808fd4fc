// Package bench times packmul beside its peers and the hardware's limits.
// docs/performance.md gives the method.
package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// Layer is a shape to time.
type Layer struct {
	Name string
	N, K int
	// With M, this is a product for matmul.Mul, of so many rows, whose b is stored as Order says.
	M     int
	Order Order
	// Load, if set, supplies real weights in place of generated ones.
	Load func() (tensor.Matrix, error)
}

// Order is how a product's b is stored. A layer has none.
type Order string

// The orders.
const (
	KN Order = "kn"
	NK Order = "nk"
)

func (o Order) String() string { return string(o) }

// A workload is what every engine loads.
type workload struct {
	math   arithmetic.Arithmetic
	w      tensor.Matrix // [N, K], and contiguous
	order  Order
	cached bool // whether to keep to one copy, however large
	opts   linear.Options

	copiesOf map[tensor.DType][]tensor.Matrix // if it is not nil, engines share what rotated returns
}

// stored returns a new copy of the weights, as they lie in memory. It is on huge pages, as packed weights and the external peers' are.
func (l *workload) stored(dtype tensor.DType) tensor.Matrix {
	w := l.w
	if l.order == KN {
		w = w.T()
	}
	w = w.Convert(dtype)
	mem.MoveToHugePages(mem.Slice[byte]((*view.Matrix)(&w).Ptr(0, 0), bytesOf(w)))
	return w
}

// rotated returns the copies that an engine takes turns over.
func (l *workload) rotated(dtype tensor.DType) []tensor.Matrix {
	copies := l.copiesOf[dtype]
	for len(copies) == 0 || len(copies) < l.copies(bytesOf(copies[0])) {
		copies = append(copies, l.stored(dtype))
	}
	if l.copiesOf != nil {
		l.copiesOf[dtype] = copies
	}
	return slices.Clone(copies)
}

// Presets holds the linear layers of one block of each model, in order.
var Presets = map[string][]Layer{
	"llama-3.1-8b": llamaBlock(4096, 1024, 14336),
	"llama-3.2-1b": llamaBlock(2048, 512, 8192),
	"bert-base": {
		{Name: "q", N: 768, K: 768}, {Name: "k", N: 768, K: 768}, {Name: "v", N: 768, K: 768}, {Name: "o", N: 768, K: 768},
		{Name: "up", N: 3072, K: 768}, {Name: "down", N: 768, K: 3072},
	},
}

func llamaBlock(width, kvWidth, hidden int) []Layer {
	return []Layer{
		{Name: "q", N: width, K: width}, {Name: "k", N: kvWidth, K: width}, {Name: "v", N: kvWidth, K: width},
		{Name: "o", N: width, K: width},
		{Name: "gate", N: hidden, K: width}, {Name: "up", N: hidden, K: width}, {Name: "down", N: width, K: hidden},
	}
}

// PresetNames lists the presets, for messages.
func PresetNames() string { return strings.Join(slices.Sorted(maps.Keys(Presets)), ", ") }

// Preset returns a preset's layers, whatever the case of its name.
func Preset(name string) ([]Layer, error) {
	layers, ok := Presets[strings.ToLower(name)]
	if !ok {
		return nil, fmt.Errorf("%q is not one of the presets %s", name, PresetNames())
	}
	return layers, nil
}

// Distinct merges layers of one shape, and joins their names.
func Distinct(layers []Layer) []Layer {
	var distinct []Layer
	for _, layer := range layers {
		if i := slices.IndexFunc(distinct, func(l Layer) bool { return l.N == layer.N && l.K == layer.K }); i >= 0 {
			distinct[i].Name += "/" + layer.Name
		} else {
			distinct = append(distinct, layer)
		}
	}
	return distinct
}

// Weights returns the layer's weights in the given type. Without one, they are as loaded, or float32.
func (l Layer) Weights(dtype ...tensor.DType) (tensor.Matrix, error) {
	if l.Load == nil {
		return measure.Generate(cmp.Or(dtype...), l.N, l.K, 1), nil
	}
	w, err := l.Load()
	if err == nil && len(dtype) > 0 && w.DType() != dtype[0] {
		w = w.Convert(dtype[0])
	}
	return w, err
}

func bytesOf(w tensor.Matrix) int { return w.Rows() * w.Cols() * view.DType(w.DType()).Size() }

// cachedBytes is the largest layer that is timed from cache. A model of such
// layers may well fit there; larger ones come from memory in any real model.
const cachedBytes = 4 << 20

// copies returns how many copies of so many bytes to take turns over.
func (l *workload) copies(bytes int) int {
	if l.cached || bytes <= cachedBytes {
		return 1
	}
	return (measure.UncachedBytes() + bytes - 1) / bytes
}
