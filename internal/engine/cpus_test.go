package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
)

// The conformance suite sees only the row of the CPU that runs it.
func TestNoRowOfCPUsChangesAResult(t *testing.T) {
	if testing.Short() {
		t.Skip("the layer must be too large for the caches, which takes long under emulation")
	}
	const k = 4100
	call, err := crew.Of(pool.Default()).Begin()
	require.NoError(t, err)
	defer call.End()
	x := thirds(view.Float32, tuning.FewRows+1, k)
	forEachKernel(func(set *kernel.Set, g *kernel.Gemm) {
		if set.Level == isa.Portable {
			return // it has only lone rows
		}
		uncached := 3 * tuning.CachedBytes / 2 / (k * g.Type.Size())
		for _, n := range []int{2*g.Width + 1, roundUp(uncached, g.Width)} {
			w, linear := integers(g.Type, n, k), operandFor(set, g, n, k)
			usual := packed(operandFor(set, g, n, k), w)
			inOneStream := usual
			if g.ReadsLinear() {
				linear.makeLinear()
				inOneStream = packed(linear, w)
			}
			for _, m := range []int{1, 4, 7, 12, 16, 18, tuning.FewRows, tuning.FewRows + 1} {
				run := func(cpu *tuning.CPU) []float32 {
					operand := usual
					if cpu.LinearAhead > 0 {
						operand = inOneStream
					}
					operand.cpu = cpu
					p := Product{X: x.Slice(0, m, 0, k), Y: view.New(view.Float32, m, n)}
					require.NoError(t, Multiply(call, &p, operand))
					return valuesOf(p.Y)
				}
				want := run(&tuning.CPUs[0])
				for _, other := range tuning.CPUs[1:] {
					require.Equal(t, want, run(&other), "%+v, %d×%d", g.Packing, m, n)
				}
			}
		}
	})
}

// thirds has values whose sums round, so that another order of summing would show.
func thirds(dtype view.DType, height, cols int) view.Matrix {
	m := view.New(dtype, height, cols)
	for i := range height * cols {
		m.Set(i/cols, i%cols, float32(i%101)/3)
	}
	return m
}

func valuesOf(m view.Matrix) []float32 {
	values := make([]float32, m.Rows()*m.Cols())
	for i := range values {
		values[i] = m.At(i/m.Cols(), i%m.Cols())
	}
	return values
}
