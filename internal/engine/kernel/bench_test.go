package kernel

import (
	"slices"
	"testing"
	"time"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// BenchmarkTallestTile runs one tile on cached data, in turn with FMAs alone.
// The spread of the ratio shows how much of the core other tenants take.
func BenchmarkTallestTile(b *testing.B) {
	isa := Native()
	if !isa.CanProbe() {
		b.Skip("there is no assembly to measure")
	}
	const depth, calls = 1024, 100
	g := isa.Gemm(view.Float32, 4096, false)
	memory := mem.Aligned(1 << 20)
	for i := 3; i < len(memory); i += 4 {
		memory[i] = 0x3c // small numbers, on pages that are really there
	}
	w, x, sums := mem.Start(memory), mem.Start(memory[1<<19:]), mem.Start(memory[3<<18:])
	args := &Tile{
		X: x, XStride: 4*depth + mem.CacheLine, W: w, Steps: depth,
		Start: w, Out: sums, OutStride: 4 * g.panelWidth, Ahead: w.Addr(),
	}
	args.StreamStride = g.StreamStride(g.PanelBytes(depth))
	tile := g.Tiles[MaxRows].One
	if sparse := g.Tiles[MaxRows].Sparse; sparse != nil {
		tile = sparse
	}

	var shares []float64
	for b.Loop() {
		start := time.Now()
		for range calls {
			tile(args)
		}
		rate := 2 * calls * depth * MaxRows * float64(g.panelWidth) / float64(time.Since(start))
		start = time.Now()
		flops := isa.Multiply()
		shares = append(shares, 100*rate/(float64(flops)/float64(time.Since(start))))
	}
	slices.Sort(shares)
	b.ReportMetric(shares[len(shares)/10], "%-of-peak-p10")
	b.ReportMetric(shares[len(shares)/2], "%-of-peak-median")
	b.ReportMetric(shares[len(shares)*9/10], "%-of-peak-p90")
}
