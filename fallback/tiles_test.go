package fallback

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

func TestTilesCoverTheRowsAndPrefetchAllOfTheNextGroup(t *testing.T) {
	const lines = 128 // of a panel's stretch, in each stream
	for _, isa := range kernel.Available() {
		for rows := kernel.MaxRows + 1; rows <= blockRows; rows++ {
			l := shapeOf(isa, view.DType(rows%3), []int{4096, 100}[rows%2], 4096)
			covered, fetched := make([]int, rows), map[int]bool{}
			for _, tile := range l.cutTiles(nil, rows) {
				require.NotNil(t, tile.one)
				for i := range tile.rows {
					covered[tile.row+i*tile.pitch]++
				}
				for line := range lines + 1 {
					fetched[(tile.share.offset(lines*mem.CacheLine)+line*tile.share.step)/mem.CacheLine] = true
				}
			}
			require.Equal(t, slices.Repeat([]int{1}, rows), covered)

			streams := 1 // each tile does the same in all of them
			if l.sparse(rows) {
				streams = l.gemm.Streams()
			}
			for i := range streams * lines {
				if !fetched[i/lines*l.streamBytes/mem.CacheLine+i%lines] {
					require.Failf(t, "a line is left out", "%s, %d rows: stream %d, line %d", isa.Name, rows, i/lines, i%lines)
				}
			}
		}
	}
}
