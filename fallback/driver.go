package fallback

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// noBias starts the sums of the widest tile.
var noBias [256]float32

// A task computes one block of y on one thread. Its loops, from the outside in:
//
//	span     some panels, whose sums wait in scratch between stretches
//	stretch  some values of k
//	group    a few panels, whose weights for that stretch stay in cache
//	tile     up to six rows of x, which stay in the L1 cache
//	panel    one call of the kernel
type task struct {
	*job
	*scratch
	block
	tiles        []tile
	span0, span1 int // panels
	k0, k1       int
	x            rowsAt // the block's rows from k0 on, as the kernel reads them
	sums         rowsAt
	widened      rowsAt // one for each panel of a group
}

// rowsAt is rows that are so many bytes apart.
type rowsAt struct {
	first  mem.Ptr
	stride int
}

func (r rowsAt) at(row, bytes int) mem.Ptr { return r.first.Add(row*r.stride + bytes) }

func (j *job) runTask(index, worker int) {
	s := takeScratch(worker)
	defer s.release()
	var t task
	t.job, t.scratch, t.block = j, s, j.block(index)
	t.tiles = t.cutTiles(s.tileMemory[:0], t.rows)
	t.workspace.Tile.PanelStride, t.workspace.Tile.StreamStride = t.panelBytes, t.streamBytes

	// A spare cache line keeps the rows of sums out of each other's cache sets.
	depth, panelSums := t.X.Cols(), 4*t.gemm.PanelWidth()
	t.sums.stride = min(t.span, t.panel1-t.panel0)*panelSums + mem.CacheLine
	t.sums.first = t.sumsMemory.Room(t.rows * t.sums.stride)
	if t.widens(t.rows) {
		t.widened.stride = min(t.stretch, depth) * panelSums
		t.widened.first = t.widenedMemory.Room(min(t.group, t.panel1-t.panel0) * t.widened.stride)
	}

	for t.span0 = t.panel0; t.span0 < t.panel1; t.span0 = t.span1 {
		t.span1 = min(t.span0+t.span, t.panel1)
		for t.k0 = 0; ; t.k0 = t.k1 {
			t.k1 = min(t.k0+t.stretch, depth)
			t.stageX()
			for first := t.span0; first < t.span1; first += t.group {
				t.runGroup(first, min(first+t.group, t.span1))
			}
			if t.k1 == depth {
				break
			}
		}
	}
}

// stageX sets t.x. The kernels read x where it lies, unless its type or strides are not theirs.
func (t *task) stageX() {
	g := t.gemm
	switch {
	case t.k0 == t.k1:
		t.x = rowsAt{}
	case !t.stagesX:
		t.x = rowsAt{t.X.Ptr(t.row0, t.k0), t.X.RowBytes()}
	default:
		staged := inputIn(&t.xMemory, g, t.rows, t.k1-t.k0)
		g.CopyInput(t.workspace, staged, t.X.Slice(t.row0, t.row0+t.rows, t.k0, t.k1))
		t.x = rowsAt{staged.Ptr(0, 0), staged.RowBytes()}
	}
	t.workspace.Tile.Steps = g.Steps(t.k1 - t.k0)
}

// runGroup passes every tile over the panels [first, end).
func (t *task) runGroup(first, end int) {
	g, args := t.gemm, &t.workspace.Tile
	width, length, fullEnd := g.PanelWidth(), g.PanelOffset(t.k1-t.k0), min(end, t.fullPanels)
	nextGroup := t.distanceAhead(first, end)
	// With nothing left to do to them, the last sums go straight to y.
	done := t.k1 == t.X.Cols()
	directEnd := first
	if done && t.activation == kernel.None && !t.Accumulate && t.Y.HasDenseRows(view.Float32) {
		directEnd = max(first, min(end, t.Y.Cols()/width))
	}

	for i := range t.tiles {
		tile := &t.tiles[i]
		ahead := nextGroup + tile.share.offset(length)
		args.X, args.XStride, args.AheadStep = t.x.at(tile.row, 0), tile.pitch*t.x.stride, tile.share.step
		for panel := first; panel < end; {
			routine, next, offset := tile.one, panel+1, g.PanelOffset(t.k0)
			if wide := panel + tile.widePanels; wide > next && wide <= fullEnd && (wide <= directEnd || panel >= directEnd) {
				routine, next = tile.wide, wide
			} else if panel == fullEnd {
				routine, offset = tile.edge, t.edge.PanelOffset(t.k0)
			}
			args.W, args.Widened = t.weights.Add(panel*t.panelBytes+offset), t.widened.at(panel-first, 0)
			args.Ahead = args.W.Addr() + uintptr(ahead)
			args.Out, args.OutStride = t.sums.at(tile.row, 4*(panel-t.span0)*width), tile.pitch*t.sums.stride
			args.Start, args.StartStride = args.Out, args.OutStride
			if t.k0 == 0 {
				args.Start, args.StartStride = t.biasAt(panel*width), 0
			}
			if panel < directEnd {
				args.Out, args.OutStride = t.Y.Ptr(t.row0+tile.row, panel*width), tile.pitch*t.Y.RowBytes()
			}
			preemptibly(routine, args)
			t.courtesy.Spend(args.Steps * (tile.rows + weightRows) * (next - panel) * width)
			panel = next
		}
		if done && directEnd < end {
			t.finish(tile, directEnd, end)
		}
	}
}

// distanceAhead returns how far beyond the group [first, end) the weights to prefetch lie.
func (t *task) distanceAhead(first, end int) int {
	if len(t.tiles) == 1 {
		return streamAhead
	}
	nextPanel, nextK := end, t.k0
	switch {
	case end < t.span1:
	case t.k1 < t.X.Cols():
		nextPanel, nextK = t.span0, t.k1
	default: // the next span, or the worker's next task, which is usually the one beside or below this
		if nextK = 0; end == t.panels {
			nextPanel = 0
		}
	}
	return (nextPanel-first)*t.panelBytes + t.gemm.PanelOffset(nextK-t.k0)
}

func (t *task) biasAt(col int) mem.Ptr {
	if t.bias == nil || t.SkipBias {
		return mem.Start(noBias[:])
	}
	return mem.Start(t.bias[col:])
}

// finish is the last step for a tile's sums, while they are still in the L1 cache.
func (t *task) finish(tile *tile, panel0, panel1 int) {
	width, row0 := t.gemm.PanelWidth(), t.row0+tile.row
	y := t.Y.Slice(row0, row0+(tile.rows-1)*tile.pitch+1, panel0*width, min(panel1*width, t.Y.Cols()))
	if tile.pitch > 1 {
		y = y.EveryNthRow(tile.pitch)
	}
	first := t.sums.at(tile.row, 4*(panel0-t.span0)*width)
	sums := view.Dense(view.Float32, y.Rows(), y.Cols(), tile.pitch*t.sums.stride/4, first)
	t.gemm.Finish(t.workspace, &y, &sums, t.activation, t.Accumulate)
}

// preemptibly calls a kernel. Assembly cannot be preempted, and nor can a loop
// of calls to it: this function's prologue is where the scheduler gets in.
//
//go:noinline
func preemptibly(routine func(*kernel.Tile), args *kernel.Tile) { routine(args) }
