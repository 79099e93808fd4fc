package fallback

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// A tile is a few rows of a block, and the routines that compute them.
type tile struct {
	row, rows, pitch int                // its rows are row, row + pitch and so on
	one, edge, wide  func(*kernel.Tile) // for a panel, the narrower last one, and widePanels at once
	widePanels       int                // 0 if wide is not to be used
	share            share
}

// A share is the part of the next group's weights that one tile prefetches. The
// first tile over a group would wait on memory while the later ones left it
// idle, so all of them take a turn.
type share struct {
	stream int // in bytes from the first
	start  int // along a panel's stretch, in units of 1/shareUnits
	step   int // for kernel.Tile.AheadStep
}

const shareUnits = 1 << 10

func shareOf(place, sharers int) share {
	return share{start: place * shareUnits / sharers, step: ceilDiv(mem.CacheLine, sharers)}
}

// offset returns where the share starts, if a panel's stretch has so many bytes in each stream.
func (s share) offset(length int) int { return s.stream + s.start*length/shareUnits }

// widens reports whether the first tile of so many rows widens the weights for the others.
func (l *layer) widens(rows int) bool {
	g, tiles := l.gemm, widenTiles
	if g.Weights == view.BFloat16 && g.Lanes() == 16 {
		tiles = widenTilesBF16x16
	}
	return rows > (tiles-1)*kernel.MaxRows && g.Tiles[kernel.MaxRows].Widening != nil
}

// sparse reports whether so many rows have a tile to prefetch for each stream.
func (l *layer) sparse(rows int) bool {
	return rows > (l.gemm.Streams()-1)*kernel.MaxRows && l.gemm.Tiles[kernel.MaxRows].Sparse != nil
}

// cutTiles appends the tiles for so many rows, which are shared out evenly: 7 is 4 + 3, never 6 + 1.
func (l *layer) cutTiles(tiles []tile, rows int) []tile {
	if rows <= kernel.MaxRows {
		return append(tiles, l.loneTile(rows))
	}
	count, streams := ceilDiv(rows, kernel.MaxRows), l.gemm.Streams()
	widens, sparse, thin := l.widens(rows), l.sparse(rows), l.isThin()
	for i, row := 0, 0; i < count; i++ {
		t := tile{row: row, rows: ceilDiv(rows-row, count-i), pitch: 1, share: shareOf(i, count)}
		if thin { // each row of x then leads on to one of the next tile's, which the hardware prefetches
			t.row, t.pitch = i, count
		}
		full, edge := &l.gemm.Tiles[t.rows], &l.edge.Tiles[t.rows]
		switch {
		case widens && i == 0:
			t.one, t.edge = full.Widening, edge.Widening
		case widens:
			t.one, t.edge = full.Widened, edge.Widened
		case sparse:
			stream := i % streams
			t.one, t.edge, t.share = full.Sparse, edge.Sparse, shareOf(i/streams, ceilDiv(count-stream, streams))
			t.share.stream = stream * l.streamBytes
		default:
			t.one, t.edge = full.One, edge.One
		}
		tiles, row = append(tiles, t), row+t.rows
	}
	return tiles
}

// loneTile returns the tile for a block that has no other.
func (l *layer) loneTile(rows int) tile {
	full := &l.gemm.Tiles[rows]
	t := tile{rows: rows, pitch: 1, one: full.One, edge: l.edge.Tiles[rows].One, share: share{step: mem.CacheLine}}
	if full.Streaming == nil || l.bytes() <= cachedBytes {
		t.wide, t.widePanels = full.Wide, full.WidePanels
		return t
	}
	if t.one = full.Streaming; rows == 1 && !l.gemm.LoneRowPrefetches {
		t.share.step = 0
	}
	return t
}
