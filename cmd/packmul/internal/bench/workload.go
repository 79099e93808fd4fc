// Package bench times packmul beside its peers and the hardware's limits.
// docs/performance.md gives the method.
package bench

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/tensor"
)

// Layer is a shape to time.
type Layer struct {
	Name string
	N, K int
	// Load, if set, supplies real weights in place of generated ones.
	Load func() (tensor.Matrix, error)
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

// copiesOf returns how many copies of w to take turns over.
func copiesOf(w tensor.Matrix) int { return copiesFor(bytesOf(w)) }

func copiesFor(bytes int) int {
	if bytes <= cachedBytes {
		return 1
	}
	return (measure.UncachedBytes() + bytes - 1) / bytes
}

// A checker tests every element of a result in far less than M·N·K steps, by
// Freivalds' method: for random signs r, y·r must be close to x·(Wᵀ·r).
type checker struct {
	signs, projected []float64
	norm             float64 // W's, squared
}

func newChecker(w tensor.Matrix) *checker {
	c := &checker{projected: make([]float64, w.Cols())}
	for j, random := range tensor.Data[float32](measure.Generate(tensor.Float32, 1, w.Rows(), 3)) {
		sign, row := math.Copysign(1, float64(random)), w.Slice(j, j+1, 0, w.Cols())
		if row.DType() != tensor.Float32 {
			row = row.Convert(tensor.Float32)
		}
		norm := 0.0
		for k, value := range tensor.Data[float32](row) {
			c.projected[k] += sign * float64(value)
			norm += float64(value) * float64(value)
		}
		c.signs, c.norm = append(c.signs, sign), c.norm+norm
	}
	return c
}

func (c *checker) check(y, x tensor.Matrix) error {
	dot := func(m tensor.Matrix, i int, with []float64) (sum float64) {
		for j, value := range tensor.Data[float32](m.Slice(i, i+1, 0, m.Cols())) {
			sum += float64(value) * with[j]
		}
		return sum
	}
	// Rounding errors add up like a random walk, over k and then over the outputs.
	slack := 4 * 0x1p-24 * math.Sqrt(float64(x.Cols()+2)*c.norm)
	for i := range y.Rows() {
		if got, want := dot(y, i, c.signs), dot(x, i, c.projected); !(math.Abs(got-want) <= slack) {
			return fmt.Errorf("wrong result: row %d has the checksum %g, not %g ± %.2g", i, got, want, slack)
		}
	}
	return nil
}
