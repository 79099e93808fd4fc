package bench

import (
	"fmt"
	"math"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/tensor"
)

// A checker tests every element of a result in far less than M·N·K steps, by
// Freivalds' method: for random signs r, y·r must be close to x·(Wᵀ·r).
type checker struct {
	w                tensor.Matrix
	signs, projected []float64
	norm             float64 // W's, squared
}

func newChecker(w tensor.Matrix) *checker {
	c := &checker{w: w, projected: make([]float64, w.Cols())}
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

// usualErrors are several times what each arithmetic adds to an output's error, as a share of its usual size.
var usualErrors = [arithmetic.Count]float64{arithmetic.BFloat16: 1e-2, arithmetic.Int16: 5e-4}

// check allows for an arithmetic's rounding.
func (c *checker) check(y, x tensor.Matrix, rounding arithmetic.Arithmetic) error {
	dot := func(m tensor.Matrix, i int, with []float64) (sum float64) {
		for j, value := range tensor.Data[float32](m.Slice(i, i+1, 0, m.Cols())) {
			sum += float64(value) * with[j]
		}
		return sum
	}
	// Rounding errors add up like a random walk, over k and then over the outputs.
	slack := 4*0x1p-24*math.Sqrt(float64(x.Cols()+2)*c.norm) + usualErrors[rounding]*math.Sqrt(c.norm)
	for i := range y.Rows() {
		if got, want := dot(y, i, c.signs), dot(x, i, c.projected); !(math.Abs(got-want) <= slack) {
			return fmt.Errorf("wrong result: row %d has the checksum %g, not %g ± %.2g", i, got, want, slack)
		}
	}
	return nil
}

// errorOf returns how far the start of y's first row is from float64, as a share of its length.
func (c *checker) errorOf(y, x tensor.Matrix) float64 {
	const outputs = 256
	floats := func(m tensor.Matrix, i int) []float32 {
		return tensor.Data[float32](m.Slice(i, i+1, 0, m.Cols()).Convert(tensor.Float32))
	}
	var wrong, length float64
	for j := range min(outputs, y.Cols()) {
		exact, _ := arithmetic.Reference(floats(x, 0), floats(c.w, j))
		wrong, length = math.Hypot(wrong, float64(y.At(0, j))-exact), math.Hypot(length, exact)
	}
	return wrong / max(length, math.SmallestNonzeroFloat32)
}
