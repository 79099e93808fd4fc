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

// aheadStride returns how far apart the lines lie that a tile prefetches for its share.
func (o *Operand) aheadStride() int {
	if o.Streams == 1 {
		return mem.CacheLine
	}
	return o.StreamStride
}

// pointAtSide gives a tile what lies beside a panel's weights, from k on.
func (o *Operand) pointAtSide(args *kernel.Tile, panel, k int) {
	if o.HasIntegers() {
		args.Table = o.blockSide(panel, k)
		return
	}
	args.Table = o.Side.Add(panel * o.SideStride)
	args.Directory = args.Table.Add(kernel.TableBytes + k/compactTurnDepth*4)
}

// shareOf deals the streams among tiles that prefetch only in some. Tiles with the same streams share their length.
func (o *Operand) shareOf(v kernel.Variant, place, sharers int) (s share) {
	if each := o.gemm.StreamsPrefetched(v); each < o.Streams {
		teams := o.Streams / each
		team := place % teams
		s.stream = team * each * o.StreamStride
		place, sharers = place/teams, CeilDiv(sharers-team, teams)
	}
	s.start, s.step = place*shareUnits/sharers, CeilDiv(o.fullStep(), sharers)
	return s
}

// offset returns where the share starts, if a panel's stretch has so many bytes in each stream.
func (s share) offset(length int) int { return s.stream + s.start*length/shareUnits }

// cutTiles appends the tiles for so many rows, which are shared out evenly: 7 is 4 + 3, never 6 + 1.
func (o *Operand) cutTiles(tiles []tile, rows int, s *strategy.Strategy) []tile {
	g, count := o.gemm, 1
	if s.Variant == kernel.HalfPanels {
		for i, routine := range g.Tiles[rows].Halves {
			t := tile{rows: rows, pitch: 1, one: routine, edge: routine, leavesHalf: i == 0}
			t.share = o.shareOf(s.Variant, i, 2)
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
		switch s.Prefetch {
		case strategy.Own:
			t.share.step, t.share.own = o.fullStep(), s.Ahead
		case strategy.NextGroup:
			t.share = o.shareOf(s.Variant, i, count)
		}
		row += t.rows
	}
	return tiles
}
