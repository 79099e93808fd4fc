package engine

import (
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

func TestTilesCoverTheRowsAndPrefetchAllOfTheNextGroup(t *testing.T) {
	const lines = 128 // of a panel's stretch, in each stream
	for _, level := range isa.Available() {
		for rows := shapeOf(level, view.Float32, 1, 1).gemm.Rows + 1; rows <= BlockRows; rows++ {
			l := shapeOf(level, view.DType(rows%3), []int{4096, 100}[rows%2], 4096)
			l.family = &usual
			covered, fetched := make([]int, rows), map[int]bool{}
			for _, tile := range l.cutTiles(nil, rows) {
				require.NotNil(t, tile.one)
				for i := 0; i < tile.rows && !tile.leavesHalf; i++ {
					covered[tile.row+i*tile.pitch]++
				}
				for line := range lines + 1 {
					fetched[(tile.share.offset(lines*mem.CacheLine)+line*tile.share.step)/mem.CacheLine] = true
				}
			}
			require.Equal(t, slices.Repeat([]int{1}, rows), covered)

			streams := 1 // each tile does the same in all of them
			if l.isSparse(rows) {
				streams = l.Streams
			}
			for i := range streams * lines {
				if !fetched[i/lines*l.StreamStride/mem.CacheLine+i%lines] {
					require.Failf(t, "a line is left out", "%s, %d rows: stream %d, line %d", level, rows, i/lines, i%lines)
				}
			}
		}
	}
}

func TestEveryRoutineIsReached(t *testing.T) {
	name := func(routine func(*kernel.Tile)) string {
		return runtime.FuncForPC(reflect.ValueOf(routine).Pointer()).Name()
	}
	unreached := map[string]bool{}
	forEachKernel(func(_ isa.Level, g *kernel.Gemm) {
		for _, r := range g.Tiles {
			for _, routine := range r.Halves {
				unreached[name(routine)] = true
			}
			r.Halves, r.Quarters = nil, nil // the plan asks for quarters, and its simulation reaches them
			for _, routine := range routinesOf(r) {
				unreached[name(routine.Routine)] = true
			}
		}
	})
	forEachKernel(func(level isa.Level, g *kernel.Gemm) {
		for _, shape := range [][2]int{{g.Width, 64}, {1024 + g.Width, 64}, {4096 + g.Width, 4096}} {
			o, _ := NewOperand(level, g.Type, shape[0], shape[1], g.IsCompact())
			families := []*family{&usual, &earlyZen, &zen5}
			for i := range len(families) * BlockRows {
				rows := 1 + i/len(families)
				o.family = families[i%len(families)]
				for _, tile := range o.cutTiles(nil, rows) {
					require.True(t, tile.one != nil && (tile.edge != nil || o.fullPanels == o.panels), "%+v has no routine for %d rows", g.Packing, rows)
					for _, routine := range []func(*kernel.Tile){tile.one, tile.edge, tile.spanning.Routine} {
						delete(unreached, name(routine))
					}
				}
			}
		}
	})
	require.Empty(t, unreached)
}
