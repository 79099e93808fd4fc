package engine

import "github.com/packmul/packmul/internal/engine/tuning"

// refine cuts a few rows more finely, while many threads would wait for the others. It tries single panels,
// and then low tiles.
func (p *plan) refine(w *Operand, c *problem) {
	work := Work(c.rows, w.panels*w.Width, w.In)
	try := func(finer plan) {
		pays := work >= float64(finer.tasks())*tuning.ThreadWork
		if pays && p.evenness(c.threads) < tuning.EvenEnough && finer.evenness(c.threads) > p.evenness(c.threads) {
			*p = finer
		}
	}
	finer := *p
	finer.panelCut = cut{total: w.panels, unit: 1, parts: w.panels}
	try(finer)

	finer.rowCut.unit = w.gemm.RowUnit
	finer.rowCut.parts = CeilDiv(c.rows, tuning.LowRows)
	try(finer)
}

// evenness returns the share of the threads' time that is work, if all are equally fast.
func (p *plan) evenness(threads int) float64 {
	rounds := CeilDiv(p.tasks(), threads)
	return p.panelCut.evenness() * float64(p.tasks()) / float64(rounds*threads)
}

// evenness returns the size of the mean part over that of the largest.
func (c cut) evenness() float64 {
	largest := CeilDiv(CeilDiv(c.total, c.unit), c.parts) * c.unit
	return float64(c.total) / float64(c.parts*largest)
}
