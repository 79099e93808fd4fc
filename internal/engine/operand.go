package engine

import (
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Operand is weights: a layout, and the memory that it describes. Its owner keeps that memory alive.
type Operand struct {
	Layout
	Data    mem.Ptr
	Side    mem.Ptr  // a compact layout's tables and directories
	Escapes []uint32 // and its high bytes that no table holds

	// Unpacked, unless it is empty, stands in for Data: each task packs what it needs of it.
	Unpacked view.Matrix

	Cold     bool // whether the weights come from memory, however few they are
	IsMapped bool // whether Data is a file's pages, which can vanish

	level      isa.Level
	family     *family
	gemm, edge *kernel.Gemm
	panels     int
	fullPanels int // those that gemm reads
}

// NewOperand lays out weights for an instruction set, without their memory. It reports false if compact cannot be had.
func NewOperand(level isa.Level, dtype view.DType, out, in int, compact bool) (o Operand, ok bool) {
	g := kernel.Choose(level, dtype, out, compact)
	if g == nil {
		return o, false
	}
	o.level = level
	o.layOut(g, kernel.Choose(level, dtype, (out-1)%g.Width+1, compact), out, in)
	return o, true
}

func (o *Operand) layOut(g, edge *kernel.Gemm, out, in int) {
	o.gemm, o.edge, o.family = g, edge, hostFamily
	o.Layout = Layout{Packing: g.Packing, Out: out, In: in, EdgeWidth: edge.Width}
	o.spaceOut()
	o.panels = o.Panels()
	o.fullPanels = o.panels
	if edge.Width < g.Width {
		o.fullPanels--
	}
}

// Adopt makes o use stored weights of its size where they lie, if its kernel can read them.
func (o *Operand) Adopt(stored *Operand) bool {
	if stored.Packing != o.Packing || stored.EdgeWidth != o.EdgeWidth {
		return false
	}
	o.Layout, o.Data, o.Side, o.Escapes = stored.Layout, stored.Data, stored.Side, stored.Escapes
	o.IsMapped = stored.IsMapped
	return true
}

// Input returns the type in which the kernel reads x.
func (o *Operand) Input() view.DType { return o.gemm.Input() }

// Level returns the instruction set that multiplies o.
func (o *Operand) Level() isa.Level { return o.level }

// isCached reports whether the weights are likely to be in the L2 caches. Those that are would not be compact.
func (o *Operand) isCached() bool {
	return o.Bytes() <= CachedBytes && !o.Cold && !o.IsCompact() || !o.Unpacked.Empty()
}

// spillsFromCache reports whether a lone tile of so many rows waits on the L3 cache, though part of its weights would fit the L2.
func (o *Operand) spillsFromCache(rows int) bool {
	return rows <= o.gemm.Rows && o.Bytes() > o.family.secondLevelBytes && o.isCached() && o.Unpacked.Empty()
}

// isThin reports whether reading x costs more than reading the weights, in all but the smallest batches.
func (o *Operand) isThin() bool { return o.panels*o.Width <= thinOutputs && o.Bytes() <= CachedBytes }

// widens reports whether the first tile of so many rows widens the weights for the others.
func (o *Operand) widens(rows int) bool {
	hasEnough := o.gemm.WidenTiles > 0 && rows > (o.gemm.WidenTiles-1)*o.gemm.Rows
	return hasEnough && !o.takesHalves(rows) && !o.widensFreely()
}

// decodes reports whether it only decodes them.
func (o *Operand) decodes(rows int) bool {
	return rows >= len(o.gemm.Tiles) && o.widensFreely() && o.IsCompact()
}

// widensFreely reports whether each tile widens the weights for itself, however many there are.
func (o *Operand) widensFreely() bool {
	return o.family.widensFreely && (o.level == isa.AVX2 || o.level == isa.AVX512)
}

// takesHalves reports whether so many rows make one tall tile, for each half of a panel in turn.
func (o *Operand) takesHalves(rows int) bool {
	return o.gemm.Rows < rows && rows < len(o.gemm.Tiles)
}

// readsInOrder reports whether so many rows take a panel through all of k before the next.
func (o *Operand) readsInOrder(rows int) bool {
	return o.family.inOrder && rows <= fewRows && o.Type != o.gemm.Input() && !o.isCached()
}

// isSparse reports whether so many rows have a tile to prefetch for each stream.
func (o *Operand) isSparse(rows int) bool {
	return rows > (o.Streams-1)*o.gemm.Rows && o.gemm.Tiles[o.gemm.Rows].Sparse != nil
}

// waitsOnMemory reports whether so many rows take less time to multiply than their weights take to read.
// Several tiles on weights that need widening never do.
func (o *Operand) waitsOnMemory(rows int) bool {
	isFew := rows <= o.gemm.MemoryRows && !o.endsWide(rows) && !o.trustsCache(rows)
	return isFew && o.Type == o.gemm.Input() && o.Unpacked.Empty()
}

// trustsCache reports whether each tile of so many rows prefetches only its own weights.
func (o *Operand) trustsCache(rows int) bool {
	return o.family.trustsCache && o.level != isa.AVX2 && rows <= o.gemm.MemoryRows && o.isCached()
}

// endsWide reports whether so many rows end in a tile that is too low to hide the FMA's latency on one panel.
// Taking two gains 3 to 11% on Zen 3.
func (o *Operand) endsWide(rows int) bool {
	return rows == o.gemm.Rows+1 && o.level == isa.AVX2 && o.isCached() && o.Unpacked.Empty()
}
