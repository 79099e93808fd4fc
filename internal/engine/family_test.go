package engine

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
)

func TestEachCPUGetsItsFamily(t *testing.T) {
	cpus := []struct {
		name                     string
		vendor                   cpuid.Vendor
		number, secondLevelBytes int
		hasAVX512                bool
		want                     *family
	}{
		{"Haswell", cpuid.Intel, 6, 256 << 10, false, &usual},
		{"Skylake", cpuid.Intel, 6, 1 << 20, true, &usual},
		{"Zen 2", cpuid.AMD, 0x17, 512 << 10, false, &earlyZen},
		{"Zen 3", cpuid.AMD, 0x19, 512 << 10, false, &earlyZen},
		{"Zen 4", cpuid.AMD, 0x19, 1 << 20, true, &zen4},
		{"Zen 4 with AVX-512 hidden", cpuid.AMD, 0x19, 1 << 20, false, &zen4},
		{"Zen 5", cpuid.AMD, 0x1a, 1 << 20, true, &zen5},
	}
	for _, c := range cpus {
		cpu := cpuid.CPUInfo{VendorID: c.vendor, Family: c.number}
		cpu.Cache.L2 = c.secondLevelBytes
		if c.hasAVX512 {
			cpu.Enable(cpuid.AVX512F)
		}
		assert.Same(t, c.want, familyOf(&cpu), c.name)
	}
}

// The conformance suite sees only the family of the CPU that runs it.
func TestNoFamilyChangesAResult(t *testing.T) {
	if testing.Short() {
		t.Skip("the layer must be too large for the caches, which takes long under emulation")
	}
	const k = 4100
	call, err := crew.Of(pool.Default()).Begin()
	require.NoError(t, err)
	defer call.End()
	x := thirds(view.Float32, fewRows+1, k)
	forEachKernel(func(level isa.Level, g *kernel.Gemm) {
		if level == isa.Portable {
			return // it has only lone rows
		}
		uncached := 3 * CachedBytes / 2 / (k * g.Type.Size())
		for _, n := range []int{2*g.Width + 1, roundUp(uncached, g.Width)} {
			o, _ := NewOperand(level, g.Type, n, k, g.IsCompact())
			operand := packed(o, integers(g.Type, n, k))
			for _, m := range []int{1, 4, 7, 12, 16, 18, fewRows, fewRows + 1} {
				run := func(f *family) []float32 {
					operand.family = f
					p := Product{X: x.Slice(0, m, 0, k), Y: view.New(view.Float32, m, n)}
					require.NoError(t, Multiply(call, &p, operand))
					return valuesOf(p.Y)
				}
				want := run(&usual)
				for _, other := range []*family{&earlyZen, &zen4, &zen5} {
					require.Equal(t, want, run(other), "%+v, %d×%d", g.Packing, m, n)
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
