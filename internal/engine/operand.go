package engine

import (
	"math"

	"github.com/packmul/packmul/internal/engine/distance"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/strategy"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Operand is weights: a layout, and the memory that it describes. Its owner keeps that memory alive.
type Operand struct {
	Layout
	Data    mem.Ptr
	Side    mem.Ptr  // a compact layout's tables and directories, or the scales and gains of integers
	Escapes []uint32 // and its high bytes that no table holds

	// Unpacked, unless it is empty, stands in for Data: each task packs what it needs of it.
	Unpacked view.Matrix

	Cold     bool // whether the weights come from memory, however few they are
	IsMapped bool // whether Data is a file's pages, which can vanish

	set        *kernel.Set
	cpu        *tuning.CPU
	gemm, edge *kernel.Gemm
	panels     int
	fullPanels int // those that gemm reads
}

// NewOperand lays out weights for some kernels, without their memory. One row must spread over so many threads.
// It reports false if compact cannot be had.
func NewOperand(set *kernel.Set, dtype view.DType, out, in, threads int, compact bool) (o Operand, ok bool) {
	g := set.Choose(dtype, math.MaxInt, compact)
	if g == nil {
		return o, false
	}
	isLarge := float64(out)*float64(in)*float64(g.Type.Size()) > tuning.CachedBytes
	if isLarge && CeilDiv(out, g.Width)*tuning.ThreadsPerPanel <= threads {
		g = set.Choose(dtype, 1, compact)
	} else if !compact {
		g = set.Choose(dtype, out, compact)
	}
	edge := g
	if !compact {
		edge = set.Choose(dtype, (out-1)%g.Width+1, compact)
	}
	o.set = set
	o.layOut(g, edge, out, in)
	if o.cpu.LinearAhead > 0 {
		o.makeLinear()
	}
	return o, true
}

func (o *Operand) layOut(g, edge *kernel.Gemm, out, in int) {
	o.gemm, o.edge, o.cpu = g, edge, tuning.Host
	o.Layout = Layout{Packing: g.Packing, Out: out, In: in, EdgeWidth: edge.Width}
	o.spaceOut()
	o.panels = o.Panels()
	o.fullPanels = o.panels
	if edge.Width < g.Width {
		o.fullPanels--
	}
}

// makeLinear lays the weights out in one stream, if the kernel can read that.
func (o *Operand) makeLinear() {
	if o.gemm.ReadsLinear() {
		o.Streams = 1
		o.spaceOut()
	}
}

// Adopt makes o use stored weights of its size where they lie, if its kernel can read them.
func (o *Operand) Adopt(stored *Operand) bool {
	if stored.Packing != o.Packing && stored.Packing != o.gemm.Packing || stored.EdgeWidth != o.EdgeWidth {
		return false
	}
	o.Layout, o.Data, o.Side, o.Escapes = stored.Layout, stored.Data, stored.Side, stored.Escapes
	o.IsMapped = stored.IsMapped
	return true
}

// Set returns the kernels that multiply o.
func (o *Operand) Set() *kernel.Set { return o.set }

func (o *Operand) routines() rows.Routines { return rows.For(o.set.Level) }

// takesTallTiles reports whether so many rows should go through the kernel's tall form.
func (o *Operand) takesTallTiles(rows int) bool {
	g := o.gemm
	if g.Tall == nil || rows < tuning.TallRows || o.Out < tuning.TallOutputs || !o.Unpacked.Empty() {
		return false
	}
	return CeilDiv(rows, g.Tall.Rows) < CeilDiv(rows, g.Rows)
}

// tall returns the same weights with that form.
func (o *Operand) tall() Operand {
	tall := *o
	tall.gemm, tall.edge = o.gemm.Tall, o.edge.Tall
	return tall
}

// isThin reports whether reading x costs more than reading the weights, in all but the smallest batches.
func (o *Operand) isThin() bool {
	return o.panels*o.Width <= tuning.ThinOutputs && o.Bytes() <= tuning.CachedBytes
}

func (o *Operand) place() strategy.Place {
	return strategy.PlaceOf(o.cpu, o.Bytes(), o.IsCompact(), o.Cold)
}

// learners has one for each kind of panel that a lone tile reads at its own pace.
var learners struct{ words, halves, compact, linear distance.Learner }

// learnerFor returns the one that knows how far ahead so many rows should prefetch, or nil.
func (o *Operand) learnerFor(rows int) *distance.Learner {
	switch {
	case o.Bytes() < tuning.LearningBytes || rows > o.gemm.Rows || o.place() != strategy.Memory || !o.Unpacked.Empty():
		return nil
	case o.isLinear():
		return &learners.linear
	case o.IsCompact():
		return &learners.compact
	case o.Type.Size() == 2:
		return &learners.halves
	}
	return &learners.words
}

// choose sets the strategy for so many rows.
func (o *Operand) choose(s *strategy.Strategy, rows int, stagesX bool) {
	var c strategy.Case
	c.Kernel, c.CPU, c.StagesX = o.gemm, o.cpu, stagesX
	c.Rows, c.Outputs, c.Depth = rows, o.Out, o.In
	c.IsLinear, c.IsThin = o.isLinear(), o.isThin()
	c.Place = o.place()
	if !o.Unpacked.Empty() {
		c.Place, c.Spreads = strategy.Scratch, o.canSpread(&o.Unpacked)
	}
	s.Choose(&c)
}

func (o *Operand) strategyFor(rows int) (s strategy.Strategy) {
	o.choose(&s, rows, false)
	return s
}
