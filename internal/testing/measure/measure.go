// Package measure holds what benchmarks share: generated values, and the hardware's limits.
package measure

import (
	"math/rand/v2"
	"slices"

	"github.com/klauspost/cpuid/v2"

	"github.com/packmul/packmul/tensor"
)

// Generate returns Gaussian values, with a deviation of ½, that depend only on the
// seed. They use all the precision of their type.
func Generate(dtype tensor.DType, rows, cols int, seed uint64) tensor.Matrix {
	values, random := tensor.New(tensor.Float32, rows, cols), rand.New(rand.NewPCG(seed, 0))
	data := tensor.Data[float32](values)
	for i := range data {
		data[i] = float32(random.NormFloat64() / 2)
	}
	if dtype == tensor.Float32 {
		return values
	}
	return values.Convert(dtype)
}

// Median returns the middle of some values.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// UncachedBytes is enough memory that the last-level cache is of no help in reading it.
func UncachedBytes() int { return min(max(4*cpuid.CPU.Cache.L3, 200<<20), 384<<20) }
