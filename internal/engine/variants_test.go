package engine

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A variant is some routines beside the plain ones, and the calls that they serve.
type variant struct {
	name     string
	isCached bool
	rows     []int
	// remove takes it out of a kernel's table, and reports whether it was there.
	remove func(g *kernel.Gemm) bool
}

func removing(take func(r *kernel.Routines) bool) func(*kernel.Gemm) bool {
	return func(g *kernel.Gemm) (had bool) {
		for i := range g.Tiles {
			had = take(&g.Tiles[i]) || had
		}
		return had
	}
}

func takeSpanning(s *kernel.Spanning) bool {
	had := s.Routine != nil
	*s = kernel.Spanning{}
	return had
}

var variants = []variant{
	{"wide", true, []int{1, 2, 3}, removing(func(r *kernel.Routines) bool { return takeSpanning(&r.Wide) })},
	{"streaming", true, []int{1, 2}, removing(func(r *kernel.Routines) bool { return takeSpanning(&r.Streaming) })},
	{"streaming", false, []int{1, 4}, removing(func(r *kernel.Routines) bool { return takeSpanning(&r.Streaming) })},
	{"sparse", true, []int{64, 256}, removing(func(r *kernel.Routines) bool {
		had := r.Sparse != nil
		r.Sparse = nil
		return had
	})},
	{"sharing", false, []int{16, 64}, removeSharing},
}

func removeSharing(g *kernel.Gemm) bool {
	had := g.WidenTiles > 0
	g.WidenTiles = 0
	for i := range g.Tiles {
		g.Tiles[i].Decoding = nil
	}
	return had
}

// BenchmarkVariants reports how many times faster each variant makes the calls that it serves, on this CPU.
// One that pays on no CPU should go.
func BenchmarkVariants(b *testing.B) {
	level, err := isa.Selected()
	require.NoError(b, err)
	forEachKernel(func(own *kernel.Set, g *kernel.Gemm) {
		if own.Level.Base() != level.Base() || g.Width < own.Choose(g.Type, 1024, g.IsCompact()).Width {
			return
		}
		for _, v := range variants {
			without := *g
			without.Tiles = slices.Clone(g.Tiles)
			if !v.remove(&without) {
				continue
			}
			name := fmt.Sprintf("%v/%v/compact=%t/%s/cached=%t", own.Level, g.Type, g.IsCompact(), v.name, v.isCached)
			b.Run(name, func(b *testing.B) { v.measure(b, own, g, &without) })
		}
	})
}

func (v variant) measure(b *testing.B, set *kernel.Set, with, without *kernel.Gemm) {
	call, err := crew.Of(pool.Default()).Begin()
	require.NoError(b, err)
	defer call.End()
	size := map[bool]int{true: 768, false: 4096}[v.isCached]
	o, _ := NewOperand(set, with.Type, size, size, 1, with.IsCompact())
	first := packed(o, view.Matrix(measure.Generate(tensor.DType(with.Type), size, size, 1)))
	var copies []*Operand // an odd number, so that each side meets them all
	for len(copies)%2 == 0 || !v.isCached && len(copies)*o.Bytes() < measure.UncachedBytes() {
		memory, err := mem.Map(o.Bytes())
		require.NoError(b, err)
		defer mem.Unmap(memory)
		copy(memory, mem.Slice[byte](first.Data, o.Bytes()))
		another := *first
		another.Data = mem.Start(memory)
		copies = append(copies, &another)
	}
	for _, rows := range v.rows {
		next := 0
		p := Product{X: thirds(view.Float32, rows, size), Y: view.New(view.Float32, rows, size)}
		on := func(g *kernel.Gemm) func() {
			return func() {
				next++
				w := copies[next%len(copies)]
				w.gemm = g
				w.edge = g
				require.NoError(b, Multiply(call, &p, w))
			}
		}
		b.Run(fmt.Sprint("M=", rows), func(b *testing.B) {
			b.ReportMetric(testkit.TimeRatio(b, on(without), on(with)), "×-without")
		})
	}
}
