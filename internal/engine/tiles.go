package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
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

func shareOf(place, sharers int) share {
	return share{start: place * shareUnits / sharers, step: CeilDiv(mem.CacheLine, sharers)}
}

// offset returns where the share starts, if a panel's stretch has so many bytes in each stream.
func (s share) offset(length int) int { return s.stream + s.start*length/shareUnits }

// cutTiles appends the tiles for so many rows, which are shared out evenly: 7 is 4 + 3, never 6 + 1.
func (o *Operand) cutTiles(tiles []tile, rows int) []tile {
	g := o.gemm
	if rows <= g.Rows {
		tiles = append(tiles, tile{})
		o.setLoneTile(&tiles[len(tiles)-1], rows)
		return tiles
	}
	if o.takesHalves(rows) {
		for half, routine := range g.Tiles[rows].Halves {
			t := tile{rows: rows, pitch: 1, one: routine, share: shareOf(half, 2), leavesHalf: half == 0}
			tiles = append(tiles, t)
		}
		return tiles
	}
	count, widens, sparse := CeilDiv(rows, g.Rows), o.widens(rows), o.isSparse(rows)
	decodes := o.decodes(rows)
	// On a thin layer each row of x leads on to one of the next tile's, which the hardware prefetches.
	staggers := o.isThin() && g.RowUnit == 1
	for i, row := 0, 0; i < count; i++ {
		height := min(roundUp(CeilDiv(rows-row, count-i), g.RowUnit), rows-row)
		if decodes && i == 0 && !staggers { // the lowest tile has the most time to spare
			height = rows / count
		}
		t := tile{row: row, rows: height, pitch: 1, share: shareOf(i, count)}
		if staggers {
			t.row, t.pitch = i, count
		}
		t.unit = CeilDiv(t.row, g.RowUnit)
		full, edge := &g.Tiles[height], &o.edge.Tiles[height]
		switch {
		case decodes && i == 0:
			t.one, t.edge = full.Decoding, edge.Decoding
		case decodes:
			t.one, t.edge = full.Decoded, edge.Decoded
		case widens && i == 0:
			t.one, t.edge = full.Widening, edge.Widening
		case widens:
			t.one, t.edge = full.Widened, edge.Widened
		case sparse:
			stream := i % o.Streams
			t.one, t.edge, t.share = full.Sparse, edge.Sparse, shareOf(i/o.Streams, CeilDiv(count-stream, o.Streams))
			t.share.stream = stream * o.StreamStride
		default:
			t.one, t.edge = full.One, edge.One
			if o.endsWide(rows) {
				t.spanning = full.Wide
			}
		}
		switch {
		case !o.Unpacked.Empty():
			t.share = share{} // what it reads has just been packed
		case o.trustsCache(rows), widens && o.readsInOrder(rows) && i == 0:
			t.share = o.ownShare()
		case widens && o.readsInOrder(rows):
			t.share = share{}
		}
		tiles, row = append(tiles, t), row+height
	}
	return tiles
}

// setLoneTile fills in the tile for a block that has no other. Returning it would cost a tiny call 5%.
func (o *Operand) setLoneTile(t *tile, rows int) {
	full := &o.gemm.Tiles[rows]
	t.rows, t.pitch, t.one, t.edge, t.spanning, t.share = rows, 1, full.One, o.edge.Tiles[rows].One, full.Wide, o.ownShare()
	if o.IsCompact() && rows >= lowRows {
		t.share.own = max(t.share.own, tallCompactAhead)
	}
	pairs, fewStreams := full.Streaming.Panels > 1, o.family.fewStreams && (o.Cold || o.Bytes() > o.family.secondLevelBytes)
	switch {
	case o.trustsCache(rows) && o.Type == o.gemm.Input(): // a wide tile would lose 8%
		t.spanning = kernel.Spanning{}
	case !o.isCached() && fewStreams:
		t.spanning = kernel.Spanning{}
	case !o.isCached() && full.Streaming.Routine != nil, pairs && (full.Wide.Routine == nil || fewStreams):
		t.spanning = full.Streaming
		if pairs {
			t.share.own = o.family.pairAhead
		}
	}
}

func (o *Operand) quarterTile(rows, quarter int) tile {
	return tile{rows: rows, pitch: 1, one: o.gemm.Tiles[rows].Quarters[quarter], share: o.ownShare()}
}

// ownShare is that of a tile which no other prefetches for.
func (o *Operand) ownShare() share {
	if o.IsCompact() {
		return share{step: mem.CacheLine, own: o.family.compactAhead}
	}
	if o.family.narrowAhead > 0 && o.Type.Size() == 2 && (o.Cold || o.Bytes() > thirdLevelBytes) {
		return share{step: mem.CacheLine, own: o.family.narrowAhead}
	}
	return share{step: mem.CacheLine, own: o.family.plainAhead}
}
