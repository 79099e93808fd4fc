package bench

import (
	"fmt"
	"math"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/tensor"
)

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
