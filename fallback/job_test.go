package fallback

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
)

func integers(dtype view.DType, rows, cols int) view.Matrix {
	m := view.New(dtype, rows, cols)
	for i := range rows * cols {
		m.Set(i/cols, i%cols, float32(i%7+i/cols%3-4))
	}
	return m
}

// x is converted whole, in batches if it is tall, or by each task if no buffer is free.
func TestEveryWayOfConvertingX(t *testing.T) {
	const n, k = 3, 2051
	for _, isa := range kernel.Available() {
		w, workers := integers(view.Float32, n, k), crew.Of(pool.Default())
		layer, err := New(backend.Spec{Weight: w, BF16Math: true, ISA: isa, Crew: workers})
		require.NoError(t, err)
		check := func(m int) {
			x, y := integers(view.Float16, m, k), view.New(view.Float32, m, n)
			require.NoError(t, layer.Forward(backend.Call{Y: y, X: x, Crew: workers}))
			for i := range m * n {
				var want float32
				for c := range k {
					want += x.At(i/n, c) * w.At(i%n, c)
				}
				require.InDelta(t, want, y.At(i/n, i%n), 0, "%s, M=%d", isa.Name, m)
			}
		}
		check(20)
		if !testing.Short() {
			check(convertedBytes/k/2 + 7)
		}
		for range inputBuffers {
			require.NotNil(t, tryTakeInputBuffer())
		}
		check(20)
		for i := range inputBuffers {
			inputBuffers[i].mu.Unlock()
		}
		layer.Close()
	}
}
