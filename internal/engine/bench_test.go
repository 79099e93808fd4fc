package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/probe"
	"github.com/packmul/packmul/internal/memory/view"
)

// BenchmarkTallestTile runs one tile on cached data, in turn with FMAs alone.
// The spread of the ratio shows how much of the core other tenants take.
func BenchmarkTallestTile(b *testing.B) {
	const depth, calls = 1024, 100
	level := isa.Native().Base()
	if probe.For(level) == nil {
		b.Skip("there is no assembly to measure")
	}
	g := kernel.Float32(level).Choose(view.Float32, 4096, false)
	args, tile := &newTileCase(kernel.Float32(level), g, depth).args, g.Tiles[g.Rows].One
	if sparse := g.Tiles[g.Rows].Sparse; sparse != nil {
		tile = sparse
	}
	args.Ahead = args.W.Addr()

	var shares []float64
	for b.Loop() {
		start := time.Now()
		for range calls {
			tile(args)
		}
		rate := 2 * calls * depth * float64(g.Rows*g.Width) / float64(time.Since(start))
		start = time.Now()
		flops := probe.For(level).Multiply()
		shares = append(shares, 100*rate/(float64(flops)/float64(time.Since(start))))
	}
	slices.Sort(shares)
	b.ReportMetric(shares[len(shares)/10], "%-of-peak-p10")
	b.ReportMetric(shares[len(shares)/2], "%-of-peak-median")
	b.ReportMetric(shares[len(shares)*9/10], "%-of-peak-p90")
}
