package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/strategy"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
)

// zeros starts the sums of the widest tile.
var zeros [256]float32

// A task computes one block of y on one thread. Its loops, from the outside in, with BLIS's names:
//
//	span     NC  some panels, whose sums wait in scratch between stretches
//	stretch  KC  some values of k
//	group        a few panels, whose weights for that stretch stay in the L2 cache
//	tile     MR  a few rows of x, which stay in the L1 cache
//	panel    NR  one call of the kernel
type task struct {
	product  *Product
	w        *Operand
	scratch  *Scratch
	strategy strategy.Strategy
	block    block
	origin   origin
	input    rowsAt // the block's rows of x as the kernel reads them; if there is none, the task packs its own

	span0, span1 int // panels
	k0, k1       int
	x            rowsAt // the block's rows from k0 on
	sums         rowsAt
	widened      rowsAt // one for each panel of a group
}

// An origin is the row and the output that the first element of a task's Y stands for.
type origin struct{ row, col int }

// run is the serial routine.
func (t *task) run() {
	t.prepare()
	for t.span0 = t.block.panel0; t.span0 < t.block.panel1; t.span0 = t.span1 {
		t.span1 = min(t.span0+t.strategy.Span, t.block.panel1)
		for t.k0 = 0; ; t.k0 = t.k1 {
			t.k1 = min(t.k0+t.strategy.Stretch, t.w.In)
			t.findX()
			for first := t.span0; first < t.span1; first += t.strategy.Group {
				t.runPanels(first, min(first+t.strategy.Group, t.span1))
			}
			if t.k1 == t.w.In {
				break
			}
		}
	}
}

// runBackwards starts with the weights that the last call ended on. If that
// was on the same layer, as in a recurrent network, they are still in the L2 cache.
func (t *task) runBackwards() {
	first, panels := t.block.panel0, roundUp(max(1, tuning.GroupBytes/(t.w.Streams*t.w.PanelStride)), tuning.UnitPanels)
	for end := t.block.panel1; end > first; end -= panels {
		t.block.panel0, t.block.panel1 = max(first, end-panels), end
		t.run()
	}
}

func (t *task) prepare() {
	s, w, panels := t.scratch, t.w, t.block.panel1-t.block.panel0
	s.tiling.update(w, t.block.rows, &t.strategy)
	s.tile.Escapes, s.tile.SideStride = mem.Start(w.Escapes), w.SideStride
	s.tile.AheadStride, s.tile.Widened = w.aheadStride(), mem.Ptr{}

	// A spare cache line keeps the rows of sums out of each other's cache sets.
	panelSums := 4 * w.Width
	t.sums.stride = min(t.strategy.Span, panels)*panelSums + mem.CacheLine
	t.sums.first = s.sums.Room(t.block.rows * t.sums.stride)
	if t.strategy.Variant.Shares() {
		t.widened.stride = min(t.strategy.Stretch, w.paddedDepth()) * panelSums
		t.widened.first = s.widened.Room(min(t.strategy.Group, panels) * t.widened.stride)
	}
}

// findX sets t.x for the stretch.
func (t *task) findX() {
	g, b := t.w.gemm, t.block
	switch {
	case t.k0 == t.k1:
		t.x = rowsAt{}
	case t.input != rowsAt{}:
		t.x = rowsAt{t.input.at(0, inputBytes(g, t.k0)), t.input.stride}
	default:
		t.x = inputIn(&t.scratch.x, g, b.rows, t.k1-t.k0)
		t.scratch.packInput(t.w, t.x, t.product.X.Slice(b.row0, b.row0+b.rows, t.k0, t.k1), t.k0)
	}
	t.scratch.tile.Steps = CeilDiv(t.k1-t.k0, g.Step)
}

// A group is the panels [first, end), for one stretch.
type group struct {
	first, end int
	fullEnd    int // the panels before it have the full width
	directEnd  int // the sums of those before it go straight to y

	// The block's rows, from the first panel on. The sums start from those of the last stretch, or from the bias.
	sums, start, y rowsAt
	startStep      int // from one panel to the next

	weights            rowsAt // a row for each panel, from first on
	offset, edgeOffset int    // of the stretch, in a full panel and in the last
	length             int    // of the stretch, in each stream
	turnStride         int
	ahead              int // how far on the weights to prefetch lie
}

// runPanels runs a group. On one panel, a tall kernel's tiles would have too few sums, so lower ones take the rest.
func (t *task) runPanels(first, end int) {
	tiling, rest := &t.scratch.tiling, end
	if len(tiling.leftover) > 0 {
		whole := min(end, t.w.Out/t.w.Width) - first
		rest = first + whole - whole%t.w.gemm.PanelUnit()
	}
	if first < rest {
		t.runGroup(tiling.tiles, first, rest)
	}
	if rest < end {
		t.runGroup(tiling.leftover, rest, end)
	}
}

// runGroup passes every tile over the panels [first, end).
func (t *task) runGroup(tiles []tile, first, end int) {
	w, last := t.w, t.k1 == t.w.In
	var g group // a literal would be copied, and that waits for the last kernel's stores
	g.first, g.end, g.fullEnd, g.directEnd, g.length = first, end, min(end, w.fullPanels), first, w.Offset(t.k1-t.k0)
	g.sums = rowsAt{t.sums.at(0, 4*(first-t.span0)*w.Width), t.sums.stride}
	switch {
	case t.k0 > 0:
		g.start, g.startStep = g.sums, 4*w.Width
	case t.product.Bias != nil:
		g.start.first, g.startStep = mem.Start(t.product.Bias[first*w.Width:]), 4*w.Width
	default:
		g.start.first = mem.Start(zeros[:])
	}
	if last && t.product.storesSums() {
		y := &t.product.Y
		g.directEnd = max(first, min(end, w.Out/w.Width))
		g.y = rowsAt{y.Ptr(t.block.row0-t.origin.row, first*w.Width-t.origin.col), y.RowBytes()}
	}
	if w.Unpacked.Empty() {
		g.weights = rowsAt{w.Data.Add(first * w.PanelStride), w.PanelStride}
		if len(tiles) > 1 { // a lone tile prefetches its own
			g.ahead = t.distanceAhead(first, end)
		}
		if t.k0 > 0 { // which spares a tiny call two divisions
			g.offset, g.edgeOffset = w.Offset(t.k0), w.edge.Offset(t.k0)
		}
		t.scratch.tile.StreamStride, g.turnStride = w.strides(&w.Packing)
	} else {
		t.packGroup(&g)
	}
	t.scratch.tile.PanelStride = g.weights.stride
	for i := range tiles {
		t.runTile(&tiles[i], &g)
		if last && g.directEnd < end && !tiles[i].leavesHalf {
			t.finish(&tiles[i], g.directEnd, end)
		}
	}
}

// packGroup packs the group's weights into scratch, where they stay in cache.
func (t *task) packGroup(g *group) {
	w := t.w
	weights := w.Unpacked.Slice(g.first*w.Width, min(g.end*w.Width, w.Out), t.k0, t.k1)
	edge := w.gemm
	if g.end == w.panels {
		edge = w.edge
	}
	packed := Operand{set: w.set}
	packed.layOut(w.gemm, edge, weights.Rows(), weights.Cols())
	packed.Data = t.scratch.weights.Room(packed.Bytes())
	packed.Pack(t.scratch, 0, weights)
	g.weights = rowsAt{packed.Data, packed.PanelStride}
	t.scratch.tile.StreamStride, g.turnStride = packed.strides(&packed.Packing)
}

// runTile passes one tile over a group.
func (t *task) runTile(tile *tile, g *group) {
	args, panelSums := &t.scratch.tile, 4*t.w.Width
	args.X, args.XStride = t.x.at(tile.unit, 0), tile.pitch*t.x.stride
	args.AheadStep, args.TurnStride = tile.share.step, g.turnStride
	ahead := tile.share.own
	if ahead == 0 {
		ahead = g.ahead + tile.share.offset(t.w.StreamStride, g.length)
	}
	start, y, sums := g.start.at(tile.row, 0), g.y.at(tile.row, 0), g.sums.at(tile.row, 0)
	args.StartStride, args.OutStride = tile.pitch*g.start.stride, tile.pitch*g.y.stride
	panelWork := args.Steps * (tile.rows + tuning.WeightRows) * t.w.Width
	for panel := g.first; panel < g.end; {
		routine, count, offset, i := tile.one, 1, g.offset, panel-g.first
		if g.canSpan(panel, tile.spanning.Panels) {
			routine, count = tile.spanning.Routine, tile.spanning.Panels
		} else if panel == g.fullEnd {
			routine, offset, args.TurnStride = tile.edge, g.edgeOffset, t.w.edge.ChunkBytes()
		}
		args.W, args.Start = g.weights.at(i, offset), start.Add(i*g.startStep)
		args.Ahead = args.W.Addr() + uintptr(ahead)
		if panel < g.directEnd {
			args.Out = y.Add(i * panelSums)
		} else {
			args.Out, args.OutStride = sums.Add(i*panelSums), tile.pitch*g.sums.stride
		}
		if t.widened.stride > 0 {
			args.Widened = t.widened.at(i, 0)
		}
		if t.w.SideStride > 0 {
			t.w.pointAtSide(args, panel, t.k0)
		}
		preemptibly(routine, args)
		t.scratch.Courtesy.Spend(panelWork * count)
		panel += count
	}
}

// canSpan reports whether one call can take so many panels: they are all full, and all go to the same place.
func (g *group) canSpan(first, panels int) bool {
	end := first + panels
	straddles := first < g.directEnd && g.directEnd < end
	return panels > 0 && end <= g.fullEnd && !straddles
}

// distanceAhead returns how far beyond the group [first, end) the weights to prefetch lie.
func (t *task) distanceAhead(first, end int) int {
	panel, k := t.groupAfter(end)
	return (panel-first)*t.w.PanelStride + t.w.Offset(k-t.k0)
}

// groupAfter returns where the weights start that are read after the group that ends at a panel.
func (t *task) groupAfter(end int) (panel, k int) {
	switch {
	case end < t.span1:
		return end, t.k0
	case t.k1 < t.w.In:
		return t.span0, t.k1
	case end < t.w.panels: // the next span, or the worker's next task, which is usually the one beside this
		return end, 0
	}
	return 0, 0 // or the one below
}

// finish is the last step for a tile's sums, while they are still in the L1 cache.
func (t *task) finish(tile *tile, panel0, panel1 int) {
	width, row0 := t.w.Width, t.block.row0+tile.row-t.origin.row
	col0, col1 := panel0*width, panel1*width
	var patch rows.Patch
	patch.Row, patch.Pitch, patch.Rows = row0, tile.pitch, tile.rows
	patch.Col, patch.Cols = col0-t.origin.col, min(col1, t.w.Out)-col0
	sums := rowsAt{t.sums.at(tile.row, 4*(col0-t.span0*width)), tile.pitch * t.sums.stride}
	t.product.finishPatch(t.scratch, t.w.routines(), &patch, sums)
}

// preemptibly calls a kernel. Assembly cannot be preempted, and nor can a loop
// of calls to it: this function's prologue is where the scheduler gets in.
//
//go:noinline
func preemptibly(routine func(*kernel.Tile), args *kernel.Tile) { routine(args) }
