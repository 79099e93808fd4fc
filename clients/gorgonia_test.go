package clients_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	gorgonia "gorgonia.org/tensor"

	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/tensor"
)

// gonum sums in another order, so only packmul gives these bits.
func TestGorgoniasTensorsMultiplyOnPackmul(t *testing.T) {
	const m, k, n = 9, 300, 70
	random := rand.New(rand.NewPCG(1, 2))
	a, b, want := make([]float32, m*k), make([]float32, n*k), make([]float32, m*n)
	for _, values := range [][]float32{a, b} {
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
	}
	require.NoError(t, matmul.Mul(tensor.Of(m, n, want), tensor.Of(m, k, a), tensor.Of(n, k, b).T(), nil))
	multiply := func() []float32 {
		x := gorgonia.New(gorgonia.WithShape(m, k), gorgonia.WithBacking(a))
		weight := gorgonia.New(gorgonia.WithShape(n, k), gorgonia.WithBacking(b))
		require.NoError(t, weight.T())
		y, err := x.MatMul(weight)
		require.NoError(t, err)
		return y.Float32s()
	}
	onGonum := multiply()
	require.InDeltaSlice(t, want, onGonum, 1e-4)
	require.NotEqual(t, want, onGonum)

	defer gorgonia.Use(gorgonia.WhichBLAS())
	gorgonia.Use(matmul.BLAS{})
	require.Equal(t, want, multiply())
}
