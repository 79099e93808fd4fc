package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/strategy"
	"github.com/packmul/packmul/internal/engine/tuning"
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
	stream int // counted from the first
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
	if o.Streams > 1 && o.gemm.StreamsPrefetched(v) < o.Streams {
		each := o.gemm.StreamsPrefetched(v)
		teams := o.Streams / each
		team := place % teams
		s.stream = team * each
		place, sharers = place/teams, CeilDiv(sharers-team, teams)
	}
	s.start, s.step = place*shareUnits/sharers, CeilDiv(o.fullStep(), sharers)
	return s
}

// offset returns where the share starts, if a panel's stretch has so many bytes in each stream.
func (s *share) offset(streamStride, length int) int {
	return s.stream*streamStride + s.start*length/shareUnits
}

// A tiling is a block's tiles. Scratch keeps the last one, since the next task or layer usually needs the same.
type tiling struct {
	madeFor  tilingKey
	tiles    []tile
	leftover []tile // for the panels that are too few for a tall kernel's tiles
}

// A tilingKey is all that a tiling depends on.
type tilingKey struct {
	gemm, edge           *kernel.Gemm
	rows, streams, ahead int
	variant              kernel.Variant
	prefetch             strategy.Prefetch
	staggers             bool
}

func (t *tiling) update(o *Operand, rows int, s *strategy.Strategy) {
	key := tilingKey{o.gemm, o.edge, rows, o.Streams, s.Ahead, s.Variant, s.Prefetch, s.Staggers}
	if key == t.madeFor {
		return
	}
	t.madeFor = key
	t.tiles, t.leftover = o.cutTiles(t.tiles[:0], rows, o.gemm.Rows, s), t.leftover[:0]
	if o.gemm.PanelUnit() > 1 {
		t.leftover = o.cutTiles(t.leftover, rows, tuning.TileRows, s)
	}
}

// cutTiles appends the tiles for so many rows, which are shared out evenly: 7 is 4 + 3, never 6 + 1.
func (o *Operand) cutTiles(tiles []tile, rows, tallest int, s *strategy.Strategy) []tile {
	g, count := o.gemm, CeilDiv(rows, tallest)
	if s.Variant == kernel.HalfPanels {
		for i, routine := range g.Tiles[rows].Halves {
			t := tile{rows: rows, pitch: 1, one: routine, edge: routine, leavesHalf: i == 0}
			t.share = o.shareOf(s.Variant, i, 2)
			tiles = append(tiles, t)
		}
		return tiles
	}
	t := tile{pitch: 1}
	if s.Staggers {
		t.pitch = count
	}
	if s.Prefetch == strategy.Own {
		t.share.step, t.share.own = o.fullStep(), s.Ahead
	}
	for i, left := 0, rows; i < count; i++ {
		height := min(roundUp(CeilDiv(left, count-i), g.RowUnit), left)
		if i == 0 && s.Variant == kernel.Decoding && !s.Staggers { // the lowest tile has the most time to spare
			height = rows / count
		}
		if i < 2 || height != t.rows {
			t.rows = height
			t.one, t.spanning = g.Tiles[height].Of(s.Variant, i == 0)
			t.edge, _ = o.edge.Tiles[height].Of(s.Variant, i == 0)
		}
		t.row = rows - left
		if s.Staggers {
			t.row = i
		}
		t.unit = CeilDiv(t.row, g.RowUnit)
		if s.Prefetch == strategy.NextGroup {
			t.share = o.shareOf(s.Variant, i, count)
		}
		tiles = append(tiles, t)
		left -= height
	}
	return tiles
}
