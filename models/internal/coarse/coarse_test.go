package coarse

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func normal(r *rand.Rand, rows, cols int) tensor.Matrix {
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return tensor.Of(rows, cols, values)
}

func mustCopy(t testing.TB, exact *linear.Layer, bias []float32, activation linear.Activation) *layer {
	if kernels() == nil {
		t.Skip("this CPU or build has no dot product of bytes")
	}
	l := newLayer(exact, bias, activation, new(workspace))
	if runtime.GOARCH == "amd64" && exact.Out() < 1000 { // so that any CPU tests both layouts
		l.layOut(exact.Out() % 2)
	}
	t.Cleanup(l.close)
	l.observe(normal(rand.New(rand.NewPCG(3, 4)), 20, exact.In()))
	for !l.isFilled() {
		require.NoError(t, l.fill(pool.Default()))
	}
	return l
}

func TestACopyIsNearItsLayer(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][2]int{{64, 64}, {77, 100}, {200, 1100}, {1300, 33}} {
		for i, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.BFloat16} {
			out, in := shape[0], shape[1]
			opts := &linear.Options{Backend: linear.Fallback, Activation: linear.Activation(i)}
			opts.PlainPacking = i < 3
			if i == 3 {
				testkit.CompactEveryLayer(t)
			}
			bias := tensor.Data[float32](normal(r, 1, out))
			exact, err := linear.New(normal(r, out, in).Convert(dtype), bias, opts)
			require.NoError(t, err)
			l := mustCopy(t, exact, bias, opts.Activation)

			x, want := normal(r, 3, in), normal(r, 3, out+1)
			got := tensor.Of(3, out+1, append([]float32(nil), tensor.Data[float32](want)...))
			call := linear.Call{Pool: pool.Default(), Accumulate: i%2 == 1}
			require.NoError(t, exact.ForwardWith(want.Slice(0, 3, 0, out), x, call))
			require.NoError(t, l.ForwardWith(got.Slice(0, 3, 0, out), x, call))
			var squaredError float64
			for at, value := range tensor.Data[float32](got) {
				squaredError += math.Pow(float64(value-tensor.Data[float32](want)[at]), 2)
			}
			assert.Less(t, math.Sqrt(squaredError/float64(3*out*in)), 0.11, "%v of %v", shape, dtype)
			assert.Equal(t, want.At(1, out), got.At(1, out), "what lies beside y")
		}
	}
}

// Sixteen layers are too large for the caches.
func BenchmarkCopy(b *testing.B) {
	const out, in, count = 8192, 2048, 16
	r := rand.New(rand.NewPCG(1, 2))
	exact, err := linear.New(normal(r, out, in).Convert(tensor.BFloat16), nil, nil)
	require.NoError(b, err)
	var copies []*layer
	b.Run("making", func(b *testing.B) {
		for b.Loop() {
			mustCopy(b, exact, nil, linear.None).close()
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/out/in, "ns/weight")
	})
	for range count {
		copies = append(copies, mustCopy(b, exact, nil, linear.None))
	}
	for _, rows := range []int{1, 4} {
		b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
			x, y := normal(r, rows, in), normal(r, rows, out)
			b.SetBytes(int64(count * copies[0].bytes()))
			for b.Loop() {
				for _, l := range copies {
					require.NoError(b, l.ForwardWith(y, x, linear.Call{Pool: pool.Default()}))
				}
			}
		})
	}
}
