package fallback

import (
	"github.com/packmul/packmul/internal/kernel"
	"github.com/packmul/packmul/internal/mem"
	"github.com/packmul/packmul/internal/view"
)

// noBias starts the sums of the widest tile.
var noBias [256]float32

// A task computes one block of y on one thread. Its loops, from the outside in:
//
//	depth    a stretch of k; sums wait in scratch between stretches
//	group    a few panels, whose weights for that stretch stay in the L2 cache
//	tile     up to six rows of x, which stay in the L1 cache
//	panel    one call of the kernel
type task struct {
	*job
	*scratch
	block
	tiles  int
	k0, k1 int
	x      rowsAt // the block's rows from k0 on, as the kernel reads them
	sums   rowsAt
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
	t.tiles = ceilDiv(t.rows, kernel.MaxRows)
	t.workspace.Tile.PanelStride = t.panelBytes

	// A spare cache line keeps the rows of sums out of each other's cache sets.
	t.sums.stride = 4*(t.panel1-t.panel0)*t.gemm.PanelWidth() + mem.CacheLine
	t.sums.first = t.sumsMemory.Room(t.rows * t.sums.stride)

	for depth := t.X.Cols(); ; t.k0 = t.k1 {
		t.k1 = min(t.k0+t.stretch, depth)
		t.stageX()
		for first := t.panel0; first < t.panel1; first += t.group {
			t.runGroup(first, min(first+t.group, t.panel1))
		}
		if t.k1 == depth {
			return
		}
	}
}

// stageX sets t.x. The kernels read x where it lies, unless its type or strides are not theirs.
func (t *task) stageX() {
	g, args := t.gemm, &t.workspace.Tile
	switch {
	case t.k0 == t.k1:
		t.x = rowsAt{}
	case g.CanRead(&t.X):
		t.x = rowsAt{t.X.Ptr(t.row0, t.k0), t.X.RowBytes()}
	default:
		staged := inputIn(&t.xMemory, g, t.rows, t.k1-t.k0)
		g.CopyInput(t.workspace, staged, t.X.Slice(t.row0, t.row0+t.rows, t.k0, t.k1))
		t.x = rowsAt{staged.Ptr(0, 0), staged.RowBytes()}
	}
	args.Steps, args.XStride = g.Steps(t.k1-t.k0), t.x.stride
}

// runGroup passes every tile over the panels [first, end).
func (t *task) runGroup(first, end int) {
	g, args := t.gemm, &t.workspace.Tile
	width, offset := g.PanelWidth(), g.PanelOffset(t.k0)
	ahead, share := t.prefetchPlan(first, end)
	// With nothing left to do to them, the last sums go straight to y.
	done := t.k1 == t.X.Cols()
	directEnd := first
	if done && t.activation == kernel.None && !t.Accumulate && t.Y.HasDenseRows(view.Float32) {
		directEnd = max(first, min(end, t.Y.Cols()/width))
	}

	// Rows are shared out evenly: 7 is 4 + 3, never 6 + 1.
	for tile, row := 0, 0; tile < t.tiles; tile, ahead = tile+1, ahead+share {
		rows := ceilDiv(t.rows-row, t.tiles-tile)
		routines := &g.Tiles[rows]
		one, linesPerPrefetch := routines.One, 1
		if routines.Sparse != nil && t.tiles >= routines.Sparseness {
			one, linesPerPrefetch = routines.Sparse, routines.Sparseness
		}
		args.X, args.AheadStep = t.x.at(row, 0), ceilDiv(linesPerPrefetch*mem.CacheLine, t.tiles)
		for panel := first; panel < end; {
			routine, next := one, panel+1
			if wide := panel + routines.WidePanels; t.tiles == 1 && wide > next && wide <= end && (wide <= directEnd || panel >= directEnd) {
				routine, next = routines.Wide, wide
			}
			args.W = t.weights.Add(panel*t.panelBytes + offset)
			args.Ahead = args.W.Addr() + uintptr(ahead)
			args.Out, args.OutStride = t.sums.at(row, 4*(panel-t.panel0)*width), t.sums.stride
			args.Start, args.StartStride = args.Out, args.OutStride
			if t.k0 == 0 {
				args.Start, args.StartStride = t.biasAt(panel*width), 0
			}
			if panel < directEnd {
				args.Out, args.OutStride = t.Y.Ptr(t.row0+row, panel*width), t.Y.RowBytes()
			}
			preemptibly(routine, args)
			panel = next
		}
		if done && directEnd < end {
			t.finish(row, row+rows, directEnd, end)
		}
		row += rows
	}
}

// prefetchPlan returns how far beyond its own weights the first tile prefetches,
// and how much further each later one does. The first tile over a group would
// wait on memory while the later ones left it idle, so each fetches its share of
// the group that comes next.
func (t *task) prefetchPlan(first, end int) (ahead, share int) {
	if t.tiles == 1 {
		return streamAhead, 0
	}
	nextPanel, nextK := end, t.k0
	switch {
	case end < t.panel1:
	case t.k1 < t.X.Cols():
		nextPanel, nextK = t.panel0, t.k1
	default: // a worker's next task is usually the one beside this
		nextK = 0
	}
	return (nextPanel-first)*t.panelBytes + t.gemm.PanelOffset(nextK-t.k0), t.gemm.PanelOffset(t.k1-t.k0) / t.tiles
}

func (t *task) biasAt(col int) mem.Ptr {
	if t.bias == nil || t.SkipBias {
		return mem.Start(noBias[:])
	}
	return mem.Start(t.bias[col:])
}

// finish is the last step for a tile's sums, while they are still in the L1 cache.
func (t *task) finish(row0, row1, panel0, panel1 int) {
	width := t.gemm.PanelWidth()
	y := t.Y.Slice(t.row0+row0, t.row0+row1, panel0*width, min(panel1*width, t.Y.Cols()))
	sums := view.Dense(view.Float32, y.Rows(), y.Cols(), t.sums.stride/4, t.sums.at(row0, 4*(panel0-t.panel0)*width))
	t.gemm.Finish(t.workspace, &y, &sums, t.activation, t.Accumulate)
}

// preemptibly calls a kernel. Assembly cannot be preempted, and nor can a loop
// of calls to it: this function's prologue is where the scheduler gets in.
//
//go:noinline
func preemptibly(routine func(*kernel.Tile), args *kernel.Tile) { routine(args) }
