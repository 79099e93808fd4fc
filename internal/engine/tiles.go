package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/strategy"
	"github.com/packmul/packmul/internal/memory/mem"
)

// A tile is a few rows of a block, and the routines that compute them.
type tile struct {
	row, rows, pitch int                // its rows are row, row + pitch and so on
	unit             int                // row, in the kernel's units of rows
	one, edge        func(*kernel.Tile) // for a panel, and for the narrower last one
	spanning         kernel.Spanning    // in place of one, where it fits
	share            share
	leavesHalf       bool // whether the next tile completes its rows
}

// A share is the part of the next group's weights that one tile prefetches. The
// first tile over a group would wait on memory while the later ones left it
// idle, so all of them take a turn.
type share struct {
	stream int // in bytes from the first
	start  int // along a panel's stretch, in units of 1/shareUnits
	step   int // for kernel.Tile.AheadStep
	own    int // if it is not 0, the tile prefetches its own weights so many bytes ahead instead
}

const shareUnits = 1 << 10

// isLinear reports whether weights that the kernel would have in several streams lie in one.
func (o *Operand) isLinear() bool { return o.Streams < o.gemm.Streams }

// fullStep is the AheadStep that keeps up with the tile.
func (o *Operand) fullStep() int {
	if o.isLinear() {
		return o.gemm.Streams * mem.CacheLine
	}
	return mem.CacheLine
}

func (o *Operand) shareOf(place, sharers int) share {
	return share{start: place * shareUnits / sharers, step: CeilDiv(o.fullStep(), sharers)}
}

// offset returns where the share starts, if a panel's stretch has so many bytes in each stream.
func (s share) offset(length int) int { return s.stream + s.start*length/shareUnits }

// cutTiles appends the tiles for so many rows, which are shared out evenly: 7 is 4 + 3, never 6 + 1.
func (o *Operand) cutTiles(tiles []tile, rows int, s *strategy.Strategy) []tile {
	g, count := o.gemm, 1
	if s.Variant == kernel.HalfPanels {
		for i, routine := range g.Tiles[rows].Halves {
			t := tile{rows: rows, pitch: 1, one: routine, edge: routine, share: o.shareOf(i, 2), leavesHalf: i == 0}
			tiles = append(tiles, t)
		}
		return tiles
	}
	if rows > g.Rows { // which spares a tiny call a division
		count = CeilDiv(rows, g.Rows)
	}
	for i, row := 0, 0; i < count; i++ {
		tiles = append(tiles, tile{})
		t := &tiles[len(tiles)-1]
		t.row, t.pitch = row, 1
		t.rows = min(roundUp(CeilDiv(rows-row, count-i), g.RowUnit), rows-row)
		if s.Staggers {
			t.row, t.pitch = i, count
		} else if s.Variant == kernel.Decoding && i == 0 { // the lowest tile has the most time to spare
			t.rows = rows / count
		}
		t.unit = CeilDiv(t.row, g.RowUnit)
		t.one, t.spanning = g.Tiles[t.rows].Of(s.Variant, i == 0)
		t.edge, _ = o.edge.Tiles[t.rows].Of(s.Variant, i == 0)
		switch {
		case s.Prefetch == strategy.Own:
			t.share.step, t.share.own = o.fullStep(), s.Ahead
		case s.Prefetch == strategy.Nothing:
		case s.Variant == kernel.Sparse:
			stream := i % o.Streams
			t.share = o.shareOf(i/o.Streams, CeilDiv(count-stream, o.Streams))
			t.share.stream = stream * o.StreamStride
		default:
			t.share = o.shareOf(i, count)
		}
		row += t.rows
	}
	return tiles
}
