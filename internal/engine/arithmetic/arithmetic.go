// Package arithmetic defines the ways in which a layer may multiply. It knows no instruction set.
package arithmetic

import (
	"math"

	"github.com/packmul/packmul/internal/memory/view"
)

// An Arithmetic says what a layer rounds before it multiplies.
type Arithmetic uint8

// The arithmetics.
const (
	Float32  Arithmetic = iota // rounds nothing
	BFloat16                   // rounds W and x to the nearest bfloat16
	Int16                      // rounds blocks of W and x to integers, as int16.go defines
	Count    = iota
)

var definitions = [Count]struct {
	option         string
	input, weights view.DType
}{
	Float32:  {"", view.Float32, view.Float32},
	BFloat16: {"BF16Math", view.BFloat16, view.BFloat16},
	Int16:    {"Int16Math", view.Float32, view.BFloat16},
}

// Option names the field of a layer's options that allows a, for messages. Float32 needs none.
func (a Arithmetic) Option() string { return definitions[a].option }

// Input returns the type in which a takes x with no conversion.
func (a Arithmetic) Input() view.DType { return definitions[a].input }

// Weights returns the type in which a keeps weights of some type. Integers move about as bfloat16 values do.
func (a Arithmetic) Weights(given view.DType) view.DType {
	if a == Float32 {
		return given
	}
	return definitions[a].weights
}

// Operands returns some values of x or W as Reference takes them. Int16 has a reference of its own.
func (a Arithmetic) Operands(values []float32) []float32 {
	if a != BFloat16 {
		return values
	}
	rounded := make([]float32, len(values))
	for i, value := range values {
		rounded[i] = view.WidenBF16(view.NarrowBF16(value))
	}
	return rounded
}

// Reference returns one output, from Operands of a row of x and of W, and from terms such as the bias.
// Every kernel's result is within bound of it.
func Reference(x, w []float32, terms ...float32) (sum, bound float64) {
	var size float64
	add := func(term float64) {
		sum += term
		size += math.Abs(term)
	}
	for _, term := range terms {
		add(float64(term))
	}
	for k, weight := range w {
		add(float64(x[k]) * float64(weight))
	}
	return sum, 4 * math.Sqrt(float64(len(w)+2)) * 0x1p-24 * size
}
