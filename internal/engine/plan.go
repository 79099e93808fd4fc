package engine

import (
	"github.com/packmul/packmul/internal/engine/strategy"
	"github.com/packmul/packmul/internal/engine/tuning"
)

// A plan cuts y into blocks of rows by panels, one for each task. K is never
// shared between tasks, so each output stays one chain of sums.
type plan struct{ rowCut, panelCut cut }

// A cut shares total items among parts, in whole units and as evenly as it can.
type cut struct{ total, unit, parts int }

func (c cut) bounds(part int) (first, end int) {
	units := CeilDiv(c.total, c.unit)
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

// A problem is what a plan depends on, beside the weights.
type problem struct {
	rows, threads int
	stagesX       bool // each task copies its part of x, once for each span
	gated         bool // each task takes as many panels again, from the second half
}

func (p *plan) choose(w *Operand, c *problem) {
	p.rowCut = cut{total: c.rows, unit: w.gemm.Rows, parts: 1}
	if c.rows > w.gemm.Rows { // which spares a small call two divisions
		p.rowCut.parts = CeilDiv(c.rows, tuning.BlockRows-tuning.BlockRows%w.gemm.Rows)
	}
	p.panelCut = cut{total: w.panels, unit: 1, parts: 1}
	halves := 1
	if c.gated {
		halves = 2
	}
	work := Work(c.rows, halves*w.panels*w.Width, w.In)
	if WantedTasks(work, c.threads) == 1 {
		return
	}
	var s strategy.Strategy
	w.choose(&s, c.rows, c.stagesX)
	wanted := tasksFor(work, c.threads, float64(halves*s.TaskWork)) // so that each half's run of weights is as long
	switch {
	case w.isThin() && c.rows >= min(wanted, c.threads)*tuning.ThinRows:
		p.cutRows(w, wanted, c.threads, tuning.SplitRows)
	case w.cutsRows(c.rows, c.threads):
		p.cutRows(w, wanted, c.threads, tuning.WideningSplitRows)
		parts := CeilDiv(min(wanted, tuning.RowCutTasks*c.threads), p.rowCut.parts)
		p.panelCut.parts = min(parts, w.panels)
	default:
		p.cutColumnsFirst(w, &s, wanted, c.threads)
		if c.threads > 2 && c.rows <= tuning.SplitRows && w.Unpacked.Empty() {
			p.refine(w, c)
		}
	}
}

// cutRows gives each thread the same number of tasks, and several only if they have splitRows.
// Low ones are cut evenly, rather than in whole tiles.
func (p *plan) cutRows(w *Operand, wanted, threads, splitRows int) {
	busy, most := min(wanted, threads), p.rowCut.total/splitRows
	each := max(1, min(most, wanted, tuning.RowCutTasks*threads)/busy)
	p.rowCut.parts = max(p.rowCut.parts, each*busy)
	if p.rowCut.parts > most {
		p.rowCut.unit = w.gemm.RowUnit
		p.rowCut.parts = min(p.rowCut.parts, CeilDiv(p.rowCut.total, p.rowCut.unit))
	}
}

// cutColumnsFirst cuts rows only as far as it must, since that reads weights twice.
func (p *plan) cutColumnsFirst(w *Operand, s *strategy.Strategy, wanted, threads int) {
	mostRowParts := p.mostRowParts(w, s, threads)
	enoughTasks := min(wanted, tuning.WholeUnitTasks*threads)
	if unit := p.panelUnit(w, s); CeilDiv(w.panels, unit)*mostRowParts >= enoughTasks {
		p.panelCut.unit = unit
	}
	units := CeilDiv(w.panels, p.panelCut.unit)
	p.panelCut.parts = min(units, CeilDiv(wanted, p.rowCut.parts))
	if wanted > threads && units < 2*p.panelCut.parts {
		p.panelCut.parts = units // or some tasks would be twice the others, and end late
	}
	// Splitting one pair of panels costs less than an idle thread: six go as three and three.
	single := cut{total: w.panels, unit: 1, parts: p.panelCut.parts}
	if p.panelCut.unit == 2 && p.panelCut.evenness() < tuning.EvenEnough*single.evenness() {
		p.panelCut = single
	}
	if p.panelCut.parts*mostRowParts < threads {
		mostRowParts = CeilDiv(p.rowCut.total, w.gemm.Rows) // better than idle cores
	}
	wantedRowParts := CeilDiv(min(wanted, tuning.RowCutTasks*threads), p.panelCut.parts)
	p.rowCut.parts = max(p.rowCut.parts, min(mostRowParts, wantedRowParts))
}

// panelUnit returns how many panels are better kept in one task.
func (p *plan) panelUnit(w *Operand, s *strategy.Strategy) int {
	switch rows := p.rowCut.total; {
	case !w.Unpacked.Empty():
		return s.Group
	case rows <= w.gemm.Rows:
		_, several := w.gemm.Tiles[rows].Of(s.Variant, true)
		return max(1, several.Panels)
	}
	return min(s.Group, roundUp(tuning.UnitPanels, w.gemm.PanelUnit()))
}

// mostRowParts returns how often it is worth passing over the weights, to make more tasks.
func (p *plan) mostRowParts(w *Operand, s *strategy.Strategy, threads int) int {
	rows := p.rowCut.total
	// Widening or packing the weights again costs more than reading them, but not as much as idle threads.
	few := max(p.rowCut.parts, rows/tuning.WideningSplitRows)
	if (s.Variant.Shares() || !w.Unpacked.Empty()) && w.panels*few >= tuning.WholeUnitTasks*threads {
		return few
	}
	return max(p.rowCut.parts, rows/tuning.SplitRows)
}

// Work returns the cost of a product, in multiply-adds.
func Work(rows, cols, depth int) float64 {
	return float64(rows+tuning.WeightRows) * float64(cols) * float64(depth+tuning.OutputDepth)
}

// WantedTasks returns how many tasks the work deserves: fewer than the threads, or a multiple of them.
func WantedTasks(work float64, threads int) int { return tasksFor(work, threads, tuning.TaskWork) }

// tasksFor gives a thread further tasks only if each has the least work.
func tasksFor(work float64, threads int, least float64) int {
	switch {
	case threads == 1 || work < 2*tuning.ThreadWork:
		return 1
	case work < float64(threads)*tuning.ThreadWork:
		return int(work / tuning.ThreadWork)
	}
	return threads * int(max(1, min(tuning.TasksPerThread, work/least/float64(threads))))
}
