package fallback

import "github.com/packmul/packmul/internal/engine/kernel"

// A plan cuts y into blocks of rows by panels, one for each task. K is never
// shared between tasks, so each output stays one chain of sums.
type plan struct {
	rowCut, panelCut cut
	span             int // panels that go through all of k before the next ones
	stretch          int // values of k in one kernel call
	group            int // panels that one tile passes over before the next tile
}

// A cut shares total items among parts, in whole units and as evenly as it can.
type cut struct{ total, unit, parts int }

func (c cut) bounds(part int) (first, end int) {
	units := ceilDiv(c.total, c.unit)
	each, extra := units/c.parts, units%c.parts
	at := func(part int) int { return min(c.total, (part*each+part*extra/c.parts)*c.unit) }
	return at(part), at(part + 1)
}

// A block is the part of y that one task computes.
type block struct{ row0, rows, panel0, panel1 int }

func (p *plan) tasks() int { return p.rowCut.parts * p.panelCut.parts }

// block numbers the tasks along the rows of y, so that a worker's next task reads the same x.
func (p *plan) block(task int) (b block) {
	if p.tasks() == 1 {
		return block{rows: p.rowCut.total, panel1: p.panelCut.total}
	}
	row0, row1 := p.rowCut.bounds(task / p.panelCut.parts)
	b.panel0, b.panel1 = p.panelCut.bounds(task % p.panelCut.parts)
	b.row0, b.rows = row0, row1-row0
	return b
}

// A problem is what a plan depends on, beside the layer.
type problem struct {
	rows, depth, threads int
	stagesX              bool // each task copies its part of x, once for each span
}

func (p *plan) choose(l *layer, c *problem) {
	p.rowCut = cut{total: c.rows, unit: kernel.MaxRows, parts: ceilDiv(c.rows, blockRows)}
	p.panelCut = cut{total: l.panels, unit: 1, parts: 1}
	p.chooseLoops(l, c)

	cols := float64(l.panels) * float64(l.gemm.PanelWidth())
	wanted := wantedTasks(float64(c.rows+weightRows)*cols*float64(c.depth+outputDepth), c.threads)
	switch {
	case wanted == 1:
	case l.isThin() && c.rows >= min(wanted, c.threads)*thinRows:
		p.cutRows(wanted, c.threads)
	default:
		p.cutColumnsFirst(l, wanted, c.threads)
	}
}

// chooseLoops sets how a task goes through its block.
func (p *plan) chooseLoops(l *layer, c *problem) {
	g := l.gemm
	p.span = sumsBytes / (4 * min(c.rows, blockRows) * g.PanelWidth())
	depthBytes := g.PanelWidth() * g.Weights.Size()
	switch {
	case c.rows <= kernel.MaxRows:
		p.stretch, p.group = streamDepth, p.span
	case l.waitsOnMemory(c.rows) && !c.stagesX:
		p.stretch = evenStretch(c.depth, shortStretchBytes/depthBytes, g.DepthUnit())
		p.group = max(1, shortStretchBytes/(depthBytes*p.stretch))
		p.span = p.group
	default:
		if l.widens(c.rows) {
			depthBytes *= 2
		}
		p.stretch = evenStretch(c.depth, stretchDepth, g.DepthUnit())
		p.group = max(1, groupBytes/(depthBytes*p.stretch))
	}
}

// waitsOnMemory reports whether so many rows take less time to multiply than their weights take to read.
// Several tiles on weights that need widening never do.
func (l *layer) waitsOnMemory(rows int) bool {
	g := l.gemm
	return g.Weights == g.Input && rows <= memoryRows*g.Lanes()/8
}

// evenStretch cuts depth into stretches of about equal length, so that each can prefetch the next.
func evenStretch(depth, most, unit int) int {
	units := max(1, ceilDiv(depth, unit))
	return ceilDiv(units, ceilDiv(units, max(1, most/unit))) * unit
}

// cutRows gives each thread the same number of tasks. Low ones are cut evenly, rather than in whole tiles.
func (p *plan) cutRows(wanted, threads int) {
	busy, most := min(wanted, threads), p.rowCut.total/splitRows
	each := max(1, min(most, wanted, rowCutTasks*threads)/busy)
	if p.rowCut.parts = max(p.rowCut.parts, each*busy); p.rowCut.parts > most {
		p.rowCut.unit = 1
	}
}

// cutColumnsFirst cuts rows only as far as it must, since that reads weights twice.
func (p *plan) cutColumnsFirst(l *layer, wanted, threads int) {
	rows, panels := p.rowCut.total, p.panelCut.total
	unit, rowParts := min(p.group, unitPanels), max(p.rowCut.parts, rows/splitRows)
	if rows <= kernel.MaxRows {
		unit = max(1, l.loneTile(rows).widePanels)
	}
	if wideningParts := max(p.rowCut.parts, rows/wideningSplitRows); l.widens(rows) && panels*wideningParts >= wholeUnitTasks*threads {
		rowParts = wideningParts
	}
	if ceilDiv(panels, unit)*rowParts >= min(wanted, wholeUnitTasks*threads) {
		p.panelCut.unit = unit
	}
	units := ceilDiv(panels, p.panelCut.unit)
	p.panelCut.parts = min(units, ceilDiv(wanted, p.rowCut.parts))
	if wanted > threads && units < 2*p.panelCut.parts {
		p.panelCut.parts = units // or some tasks would be twice the others, and end late
	}
	if p.panelCut.parts*rowParts < threads {
		rowParts = ceilDiv(rows, kernel.MaxRows) // better than idle cores
	}
	p.rowCut.parts = max(p.rowCut.parts, min(rowParts, ceilDiv(min(wanted, rowCutTasks*threads), p.panelCut.parts)))
}

// wantedTasks returns how many tasks the work deserves: fewer than the threads, or a multiple of them.
func wantedTasks(work float64, threads int) int {
	switch {
	case threads == 1 || work < 2*threadWork:
		return 1
	case work < float64(threads)*threadWork:
		return int(work / threadWork)
	}
	return threads * int(max(1, min(tasksPerThread, work/taskWork/float64(threads))))
}
