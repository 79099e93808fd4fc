package fallback

import (
	"github.com/packmul/packmul/internal/kernel"
	"github.com/packmul/packmul/internal/mem"
)

// A tile is a few rows of a block, and the routines that compute them.
type tile struct {
	row, rows  int
	one, wide  func(*kernel.Tile)
	widePanels int // 0 if wide is not to be used
	share      share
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

// crowds reports whether so many rows make a crowd of tiles, which a leader heads.
func (l *layer) crowds(rows int) bool {
	return rows > (crowdTiles-1)*kernel.MaxRows && l.gemm.Tiles[kernel.MaxRows].Leader != nil
}

// cutTiles appends the tiles for so many rows, which are shared out evenly: 7 is 4 + 3, never 6 + 1.
func (l *layer) cutTiles(tiles []tile, rows int) []tile {
	if rows <= kernel.MaxRows {
		return append(tiles, l.loneTile(rows))
	}
	count, crowd, streams := ceilDiv(rows, kernel.MaxRows), l.crowds(rows), l.gemm.Streams()
	for i, row := 0, 0; i < count; i++ {
		t := tile{row: row, rows: ceilDiv(rows-row, count-i)}
		if routines := &l.gemm.Tiles[t.rows]; crowd {
			stream := i % streams
			t.one, t.share = routines.Follower, shareOf(i/streams, ceilDiv(count-stream, streams))
			t.share.stream = stream * l.streamBytes
		} else {
			t.one, t.share = routines.One, shareOf(i, count)
		}
		tiles, row = append(tiles, t), row+t.rows
	}
	if crowd {
		tiles[0].one = l.gemm.Tiles[tiles[0].rows].Leader
	}
	return tiles
}

// loneTile returns the tile for a block that has no other.
func (l *layer) loneTile(rows int) tile {
	routines := &l.gemm.Tiles[rows]
	t := tile{rows: rows, one: routines.One, share: share{step: mem.CacheLine}}
	if routines.Streaming != nil && l.bytes() > cachedBytes {
		t.one = routines.Streaming
		if rows == 1 && !l.gemm.LoneRowPrefetches {
			t.share.step = 0
		}
	} else {
		t.wide, t.widePanels = routines.Wide, routines.WidePanels
	}
	return t
}
