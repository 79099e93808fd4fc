package fallback

import "github.com/packmul/packmul/internal/kernel"

// A plan cuts y into blocks of rows by panels, one for each task. K is never
// shared between tasks, so each output stays one chain of sums.
type plan struct {
	rowCut, panelCut cut
	stretch          int // values of k in one kernel call
	group            int // panels that one tile passes over before the next tile
}

// A cut shares total items among parts, in whole units and as evenly as it can.
type cut struct{ total, unit, parts int }

func (c cut) bounds(part int) (first, end int) {
	units := ceilDiv(c.total, c.unit)
	each, extra := units/c.parts, units%c.parts
	at := func(part int) int { return min(c.total, (part*each+min(part, extra))*c.unit) }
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

func (p *plan) choose(g *kernel.Gemm, rows, panels, depth, threads int) {
	p.rowCut = cut{total: rows, unit: kernel.MaxRows, parts: ceilDiv(rows, blockRows)}
	p.panelCut = cut{total: panels, parts: 1}
	if rows <= kernel.MaxRows {
		p.stretch, p.group, p.panelCut.unit = streamDepth, panels, max(1, g.Tiles[rows].WidePanels)
	} else {
		bytes := groupBytes
		if p.stretch = stretchDepth; rows <= lowRows {
			bytes = lowGroupBytes
			p.stretch = min(p.stretch, bytes/g.PanelOffset(kernel.DepthUnit)*kernel.DepthUnit)
		}
		p.group = max(1, bytes/g.PanelOffset(max(1, min(depth, p.stretch))))
		p.panelCut.unit = min(p.group, unitPanels)
	}

	cols := int64(panels) * int64(g.PanelWidth())
	wanted := wantedTasks(float64(rows+weightRows)*float64(cols)*float64(depth+outputDepth), threads)
	forSums := int(4 * int64(min(rows, blockRows)) * cols / sumsBytes)
	if wanted == 1 && forSums == 0 {
		return
	}

	// Columns are cut first, since that reads no weight twice.
	rowParts := max(p.rowCut.parts, rows/splitRows)
	if ceilDiv(panels, p.panelCut.unit)*rowParts < min(wanted, wholeUnitTasks*threads) {
		p.panelCut.unit = 1
	}
	p.panelCut.parts = min(ceilDiv(panels, p.panelCut.unit), max(forSums+1, ceilDiv(wanted, p.rowCut.parts)))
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
