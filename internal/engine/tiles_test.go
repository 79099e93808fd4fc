package engine

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/strategy"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

func tilesFor(o *Operand, rows int) ([]tile, strategy.Strategy) {
	s := o.strategyFor(rows)
	return o.cutTiles(nil, rows, o.gemm.Rows, &s), s
}

func TestTilesCoverTheRowsAndPrefetchAllOfTheNextGroup(t *testing.T) {
	const lines = 128 // of a panel's stretch, in each stream
	for _, set := range kernel.Sets() {
		for rows := shapeOf(set, view.Float32, 1, 1).gemm.Rows + 1; rows <= tuning.BlockRows; rows++ {
			l := shapeOf(set, view.DType(rows%3), []int{4096, 100}[rows%2], 4096)
			l.cpu = &tuning.CPUs[len(tuning.CPUs)-1]
			covered, fetched := make([]int, rows), map[int]bool{}
			tiles, s := tilesFor(l, rows)
			for _, tile := range tiles {
				require.NotNil(t, tile.one)
				for i := 0; i < tile.rows && !tile.leavesHalf; i++ {
					covered[tile.row+i*tile.pitch]++
				}
				for line := range lines + 1 {
					fetched[(tile.share.offset(l.StreamStride, lines*mem.CacheLine)+line*tile.share.step)/mem.CacheLine] = true
				}
			}
			require.Equal(t, slices.Repeat([]int{1}, rows), covered)

			each := l.gemm.StreamsPrefetched(s.Variant) // a tile does the same in all of these
			for i := range l.Streams / each * lines {
				if !fetched[i/lines*each*l.StreamStride/mem.CacheLine+i%lines] {
					require.Failf(t, "a line is left out", "%s, %d rows: line %d", set.Level, rows, i)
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
	forEachKernel(func(_ *kernel.Set, g *kernel.Gemm) {
		for _, r := range g.Tiles {
			for _, routine := range r.Halves {
				unreached[name(routine)] = true
			}
			r.Halves = nil
			for _, routine := range routinesOf(r) {
				unreached[name(routine.Routine)] = true
			}
		}
	})
	forEachKernel(func(set *kernel.Set, g *kernel.Gemm) {
		for _, shape := range [][2]int{{g.Width, 64}, {1024 + g.Width, 64}, {4096 + g.Width, 4096}, {4097, 4096}} {
			for i := range len(tuning.CPUs) * tuning.BlockRows {
				rows := 1 + i/len(tuning.CPUs)
				o := operandFor(set, g, shape[0], shape[1])
				o.cpu = &tuning.CPUs[i%len(tuning.CPUs)]
				if o.cpu.LinearAhead > 0 {
					o.makeLinear()
				}
				var cut tiling
				s := o.strategyFor(rows)
				cut.update(&o, rows, &s)
				for place, tile := range slices.Concat(cut.tiles, cut.leftover) {
					onlySpans := place < len(cut.tiles) && len(cut.leftover) > 0 && tile.spanning.Routine != nil
					isWhole := onlySpans || tile.one != nil && tile.edge != nil
					require.True(t, isWhole, "%+v lacks one for %d rows", g.Packing, rows)
					for _, routine := range []func(*kernel.Tile){tile.one, tile.edge, tile.spanning.Routine} {
						delete(unreached, name(routine))
					}
				}
			}
		}
	})
	require.Empty(t, unreached)
}

func TestATilingThatIsKeptIsTheOneThatWouldBeCut(t *testing.T) {
	describe := func(tiles []tile) string { return fmt.Sprint(tiles) } // which prints the routines' addresses
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{8, 24, 1000, 4096}
	for _, set := range kernel.Sets() {
		var kept tiling
		for range 2000 {
			o := shapeOf(set, view.DType(random.IntN(2)), sizes[random.IntN(len(sizes))], sizes[random.IntN(len(sizes))])
			rows := []int{2, 40}[random.IntN(2)]
			want, s := tilesFor(o, rows)
			kept.update(o, rows, &s)
			require.Equal(t, describe(want), describe(kept.tiles), "%s, %d×%d", set.Level, o.Out, o.In)
		}
	}
}
