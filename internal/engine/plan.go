package engine

// A plan cuts y into blocks of rows by panels, one for each task. K is never
// shared between tasks, so each output stays one chain of sums.
type plan struct {
	rowCut, panelCut cut
	quarters         bool // whether each task has only a quarter of its one panel
	loops            loops
}

// loops is how a task goes through its block.
type loops struct {
	span    int // panels that go through all of k before the next ones
	stretch int // values of k in one kernel call
	group   int // panels that one tile passes over before the next tile
}

// A cut shares total items among parts, in whole units and as evenly as it can.
type cut struct{ total, unit, parts int }

func (c cut) bounds(part int) (first, end int) {
	units := CeilDiv(c.total, c.unit)
	each, extra := units/c.parts, units%c.parts
	at := func(part int) int { return min(c.total, (part*each+part*extra/c.parts)*c.unit) }
	return at(part), at(part + 1)
}

// A block is the part of y that one task computes.
type block struct {
	row0, rows, panel0, panel1 int
	quarter                    int // of the panel, from 1 on, or 0 for all of it
}

func (p *plan) tasks() int {
	if p.quarters {
		return 4 * p.rowCut.parts * p.panelCut.parts
	}
	return p.rowCut.parts * p.panelCut.parts
}

// block numbers the tasks along the rows of y, so that a worker's next task reads the same x.
func (p *plan) block(task int) (b block) {
	if p.tasks() == 1 {
		return block{rows: p.rowCut.total, panel1: p.panelCut.total}
	}
	if p.quarters {
		task, b.quarter = task/4, 1+task%4
	}
	row0, row1 := p.rowCut.bounds(task / p.panelCut.parts)
	b.panel0, b.panel1 = p.panelCut.bounds(task % p.panelCut.parts)
	b.row0, b.rows = row0, row1-row0
	return b
}

// A problem is what a plan depends on, beside the weights.
type problem struct {
	rows, threads int
	stagesX       bool // each task copies its part of x, once for each span
	gated         bool // each task takes as many panels again, from the second half
}

func (p *plan) choose(w *Operand, c *problem) {
	p.rowCut = cut{total: c.rows, unit: w.gemm.Rows, parts: 1}
	if c.rows > w.gemm.Rows { // which spares a small call two divisions
		p.rowCut.parts = CeilDiv(c.rows, BlockRows-BlockRows%w.gemm.Rows)
	}
	p.panelCut = cut{total: w.panels, unit: 1, parts: 1}
	p.loops, p.quarters = chooseLoops(w, c), false

	cols := w.panels * w.Width
	least := float64(taskWork)
	switch {
	case !w.isCached():
	case c.rows <= w.gemm.Rows:
		least = loneTaskWork
	case w.family.trustsCache && w.Unpacked.Empty() && w.gemm.MemoryRows < c.rows && c.rows <= cachedTaskRows:
		least = cachedTaskWork
	}
	if c.gated {
		cols *= 2
		least *= 2 // so that each half's run of weights is as long
	}
	wanted := tasksFor(Work(c.rows, cols, w.In), c.threads, least)
	switch {
	case wanted == 1:
	case w.isThin() && c.rows >= min(wanted, c.threads)*thinRows:
		p.cutRows(w, wanted, c.threads)
	default:
		p.cutColumnsFirst(w, wanted, c.threads)
		if c.threads > 2 && c.rows <= splitRows && w.Unpacked.Empty() {
			p.refine(w, c)
		}
	}
}

func chooseLoops(w *Operand, c *problem) (l loops) {
	l.span = sumsBytes / (4 * min(c.rows, BlockRows) * w.Width)
	depthBytes := w.Width * w.Type.Size()
	switch {
	case c.rows <= w.gemm.Rows && w.Unpacked.Empty():
		l.stretch, l.group = StreamDepth, l.span
	case w.takesHalves(c.rows) && !c.stagesX:
		l.stretch, l.group, l.span = evenStretch(w.In, halvesDepth, w.DepthUnit()), 1, 1
	case w.readsInOrder(c.rows) && !c.stagesX:
		depth := StretchDepth
		if w.decodes(c.rows) { // which gains 2 to 3%
			depth = StreamDepth
		}
		l.stretch, l.group, l.span = evenStretch(w.In, depth, w.DepthUnit()), 1, 1
	case w.waitsOnMemory(c.rows) && !c.stagesX:
		bytes := w.family.twoTilesBytes
		if c.rows > 2*w.gemm.Rows {
			bytes = w.family.threeTilesBytes
		}
		l.stretch = evenStretch(w.In, bytes/depthBytes, w.DepthUnit())
		l.group = max(1, bytes/(depthBytes*l.stretch))
		l.span = l.group
	default:
		if w.widens(c.rows) {
			depthBytes *= 2
		}
		depth := StretchDepth
		if w.canSpread(&w.Unpacked) {
			depth = spreadDepth
		}
		l.stretch = evenStretch(w.In, depth, w.DepthUnit())
		bytes := groupBytes
		if c.rows <= fewRows && w.Unpacked.Empty() {
			bytes = w.family.fewRowsGroupBytes
		}
		l.group = max(1, bytes/(depthBytes*l.stretch))
	}
	return l
}

// evenStretch cuts depth into stretches of about equal length, so that each can prefetch the next.
func evenStretch(depth, most, unit int) int {
	units := max(1, CeilDiv(depth, unit))
	return CeilDiv(units, CeilDiv(units, max(1, most/unit))) * unit
}

// cutRows gives each thread the same number of tasks. Low ones are cut evenly, rather than in whole tiles.
func (p *plan) cutRows(w *Operand, wanted, threads int) {
	busy, most := min(wanted, threads), p.rowCut.total/splitRows
	each := max(1, min(most, wanted, rowCutTasks*threads)/busy)
	p.rowCut.parts = max(p.rowCut.parts, each*busy)
	if p.rowCut.parts > most {
		p.rowCut.unit = w.gemm.RowUnit
		p.rowCut.parts = min(p.rowCut.parts, CeilDiv(p.rowCut.total, p.rowCut.unit))
	}
}

// cutColumnsFirst cuts rows only as far as it must, since that reads weights twice.
func (p *plan) cutColumnsFirst(w *Operand, wanted, threads int) {
	mostRowParts := p.mostRowParts(w, threads)
	enoughTasks := min(wanted, wholeUnitTasks*threads)
	if unit := p.panelUnit(w); CeilDiv(w.panels, unit)*mostRowParts >= enoughTasks {
		p.panelCut.unit = unit
	}
	units := CeilDiv(w.panels, p.panelCut.unit)
	p.panelCut.parts = min(units, CeilDiv(wanted, p.rowCut.parts))
	if wanted > threads && units < 2*p.panelCut.parts {
		p.panelCut.parts = units // or some tasks would be twice the others, and end late
	}
	// Splitting one pair of panels costs less than an idle thread: six go as three and three.
	single := cut{total: w.panels, unit: 1, parts: p.panelCut.parts}
	if p.panelCut.unit == 2 && p.panelCut.evenness() < evenEnough*single.evenness() {
		p.panelCut = single
	}
	if p.panelCut.parts*mostRowParts < threads {
		mostRowParts = CeilDiv(p.rowCut.total, w.gemm.Rows) // better than idle cores
	}
	wantedRowParts := CeilDiv(min(wanted, rowCutTasks*threads), p.panelCut.parts)
	p.rowCut.parts = max(p.rowCut.parts, min(mostRowParts, wantedRowParts))
}

// panelUnit returns how many panels are better kept in one task.
func (p *plan) panelUnit(w *Operand) int {
	switch rows := p.rowCut.total; {
	case !w.Unpacked.Empty():
		return p.loops.group
	case rows <= w.gemm.Rows:
		var lone tile
		w.setLoneTile(&lone, rows)
		return max(1, lone.spanning.Panels)
	}
	return min(p.loops.group, unitPanels)
}

// mostRowParts returns how often it is worth passing over the weights, to make more tasks.
func (p *plan) mostRowParts(w *Operand, threads int) int {
	rows := p.rowCut.total
	// Widening or packing the weights again costs more than reading them, but not as much as idle threads.
	if few := max(p.rowCut.parts, rows/wideningSplitRows); (w.widens(rows) || w.decodes(rows) || !w.Unpacked.Empty()) && w.panels*few >= wholeUnitTasks*threads {
		return few
	}
	return max(p.rowCut.parts, rows/splitRows)
}

// Work returns the cost of a product, in multiply-adds.
func Work(rows, cols, depth int) float64 {
	return float64(rows+weightRows) * float64(cols) * float64(depth+outputDepth)
}

// WantedTasks returns how many tasks the work deserves: fewer than the threads, or a multiple of them.
func WantedTasks(work float64, threads int) int { return tasksFor(work, threads, taskWork) }

// tasksFor gives a thread further tasks only if each has the least work.
func tasksFor(work float64, threads int, least float64) int {
	switch {
	case threads == 1 || work < 2*threadWork:
		return 1
	case work < float64(threads)*threadWork:
		return int(work / threadWork)
	}
	return threads * int(max(1, min(tasksPerThread, work/least/float64(threads))))
}
