package kernel

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// A layout is the order of the values in a panel. With several streams, the
// first word of each output goes to the first stream, the second to the next, and so on round.
type layout uint8

const (
	// words holds one 32-bit word of each output, then the next word of each.
	// A word is a float32, or the 16-bit values of two adjacent k.
	words layout = iota
	// halves holds one 16-bit value of each output, then the next k of each.
	halves
	// rowBlocks holds portableBlock values of one output, then as many of the next.
	rowBlocks
)

// strip is the argument of a transposition of stripRows rows. words is a positive
// multiple of 8, and dstStride the bytes between a row's words in one stream.
type strip struct {
	src          mem.Ptr
	srcStride    int
	dst          mem.Ptr
	dstStride    int
	streamStride int
	words        int
	ahead        uintptr // where to prefetch as many bytes as are written, in each stream
}

const (
	stripRows      = 8
	stripUnitBytes = 32
	// packBlockBytes of each row are packed before the next strip, so that the
	// panel's lines are still in cache when that strip completes them.
	packBlockBytes = 512
)

// Addresses that are a multiple of these apart share their sets: in the L1
// cache, and in most L2 caches and first-level TLBs.
const (
	l1WayBytes = 4 << 10
	l2WayBytes = 64 << 10
)

// PanelBytes returns the room for a panel in each stream. What is read at once
// must not share its cache sets, so this and StreamStride add a little padding.
func (g *Gemm) PanelBytes(depth int) int {
	bytes := roundUp(depth*g.Weights.Size(), stripUnitBytes) * g.panelWidth / g.streams
	if bytes > 0 && bytes%l1WayBytes == 0 {
		bytes += mem.CacheLine
	}
	return bytes
}

// StreamStride returns how far apart streams of so many bytes lie: an odd number of
// eighths of an L1 way, and as far from a multiple of half an L2 way as 3% more bytes allow.
func (isa *ISA) StreamStride(bytes int) int {
	if isa.streams == 1 {
		return bytes
	}
	const unit, period, enough = l1WayBytes / 8, l2WayBytes / 2, l2WayBytes / 8
	stride, furthest := bytes, 0
	for s := roundUp(bytes+unit, 2*unit) - unit; s <= bytes+bytes/32 && furthest < enough; s += 2 * unit {
		if distance := min(s%period, period-s%period); distance > furthest {
			stride, furthest = s, distance
		}
	}
	return stride
}

// PanelOffset returns where k, a multiple of DepthUnit, starts in each stream of a panel.
func (g *Gemm) PanelOffset(k int) int { return k * g.depthBytes }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// PackPanel writes up to PanelWidth rows of weights into the zeroed panel at dst.
func (g *Gemm) PackPanel(w *Workspace, dst mem.Ptr, streamStride int, weights view.Matrix) {
	rows, depth, size := weights.Rows(), weights.Cols(), g.Weights.Size()
	if g.layout == rowBlocks {
		for k := 0; k < depth; k += portableBlock {
			n := min(portableBlock, depth-k)
			g.Copy(w, view.Dense(g.Weights, rows, n, n, dst.Add(g.PanelOffset(k))), weights.Slice(0, rows, k, k+n))
		}
		return
	}
	columnBytes := 4
	if g.layout == halves {
		columnBytes = 2
	}
	for k, block := 0, packBlockBytes/size; k < depth; k += block {
		for row := 0; row < rows; row += stripRows {
			src := weights.Slice(row, min(row+stripRows, rows), k, min(k+block, depth))
			// A strip's stores are too far apart for the hardware to prefetch, so each fetches its share of the next block.
			ahead := dst.Addr() + uintptr(g.PanelOffset(k+block)+g.PanelOffset(block)*row/g.panelWidth)
			w.strip = strip{dst: dst.Add(g.PanelOffset(k) + row*columnBytes), dstStride: 4 * g.panelWidth, streamStride: streamStride, ahead: ahead}
			g.packStrip(w, &src)
		}
	}
}

// packStrip transposes src to the place that w.strip names.
func (g *Gemm) packStrip(w *Workspace, src *view.Matrix) {
	bytes := src.Cols() * g.Weights.Size()
	padded := roundUp(bytes, stripUnitBytes)
	w.strip.src, w.strip.srcStride, w.strip.words = src.Ptr(0, 0), src.RowBytes(), padded/4
	if ragged := src.Rows() < stripRows || padded != bytes; ragged || !src.HasDenseRows(g.Weights) {
		if ragged {
			clear(w.staging[:stripRows*padded])
		}
		w.strip.src, w.strip.srcStride = mem.Start(w.staging[:]), padded
		g.Copy(w, view.Dense(g.Weights, src.Rows(), src.Cols(), padded/g.Weights.Size(), w.strip.src), *src)
	}
	if g.layout == halves {
		g.transposeHalves(&w.strip)
	} else {
		g.transposeWords(&w.strip)
	}
}
