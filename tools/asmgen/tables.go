package main

import (
	"fmt"
	"strings"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// A tiler writes the routines of package kernel.
type tiler interface {
	tile(t tile)
	strided(t tile)
	compress(t tile)
}

// A transposingTiler has tiles for unpacked weights whose rows run along k. Others use those of a narrower set.
type transposingTiler interface{ transposing(rows int) }

const (
	stridedRows = 6
	// Tiles that transpose in registers are so wide, and take k in runs of a cache line.
	transposingRows, transposingWidth, transposingDepth = 4, 16, 16
)

// A kernelWriter writes each routine once, however many kernels list it.
type kernelWriter struct {
	*file
	isa     instructionSet
	written map[string]bool
}

// writeGemms writes the tiles for packed weights.
func writeGemms(f *file, isa instructionSet) kernelWriter {
	w := kernelWriter{f, isa, map[string]bool{}}
	f.table("import %q\n", "github.com/packmul/packmul/internal/engine/arithmetic")
	f.table("var %sGemms = []Gemm{", isa.shape().name)
	for _, k := range isa.shape().kernels {
		w.describe(k)
	}
	f.table("}")
	return w
}

// writeKernels writes those, and the tiles for weights that are not packed.
func writeKernels(f *file, isa instructionSet) {
	w, on := writeGemms(f, isa), isa.shape()
	f.table("\nvar %sStrided = stridedTiles{", on.name)
	for _, kind := range plainTypes {
		f.table("{ // %s", kind.dtype)
		for rows := 1; rows <= stridedRows; rows++ {
			f.table("%d: {%s},", rows, w.stridedTiles(kind, rows))
		}
		f.table("},")
	}
	f.table("}")
	if transposer, ok := isa.(transposingTiler); ok && on.lanes <= 8 {
		f.table("\nvar %sTransposing = transposingTiles{", on.name)
		for rows := 1; rows <= transposingRows; rows++ {
			name := fmt.Sprintf("transposingF32_%dx%d_%s", rows, transposingWidth, on.name)
			f.routine(name, "Strided")
			transposer.transposing(rows)
			f.table("%d: %s,", rows, name)
		}
		f.table("}")
	}
}

func (w kernelWriter) describe(k kernel) {
	on := w.isa.shape()
	t := tile{target: on, weights: k.weights, source: k.source, multiplier: k.multiplier, panels: 1, vectors: k.vectors}
	w.table("{")
	w.describeShape(k, t)
	if name := "compress_" + on.name; t.isCompact() {
		if !w.written[name] {
			w.written[name] = true
			w.routine(name, "Coding")
			w.isa.compress(t)
		}
		w.table("Compress: %s,", name)
	}
	w.table("Tiles: []Routines{")
	for t.rows = 1; t.rows <= k.rows; t.rows++ {
		w.table("%d: {%s},", t.rows, w.routines(k, t))
	}
	for ; t.rows <= k.tallRows; t.rows++ {
		first := t
		first.role = half
		second := first
		second.part = 1
		w.table("%d: {Halves: []func(*Tile){%s, %s}},", t.rows, w.write(first), w.write(second))
	}
	w.table("},")
	if k.hasPaired {
		w.describePaired(k, t)
	}
	w.table("},")
}

func (w kernelWriter) describeShape(k kernel, t tile) {
	codeLanes := 0
	if t.isCompact() {
		codeLanes = 4 * t.lanes
	}
	w.table("Packing: Packing{Type: %s, Order: %s, Width: %d, Streams: %d, CodeLanes: %d},",
		strings.ToLower(k.weights.dtype)+"Type", k.order, t.panelWidth(), t.streams, codeLanes)
	by := multipliers[k.multiplier]
	w.table("Arithmetic: arithmetic.%s, Rows: %d, RowUnit: %d, Step: %d,",
		by.arithmetic, k.rows, max(k.rowUnit, 1), by.step)
	w.table("MemoryRows: %d, WideRows: %d, WidenTiles: %d,", t.memoryRows, t.wideRows, k.widenTiles)
}

// describePaired writes k's kernel for tall batches. Its low tiles are k's own, if those read pairs of rows already.
func (w kernelWriter) describePaired(k kernel, t tile) {
	tall := k
	tall.rows, tall.rowUnit = tuning.TallTileRows, 2
	w.table("Tall: &Gemm{")
	w.describeShape(tall, t)
	w.table("Tiles: []Routines{")
	for t.rows = 1; t.rows <= tall.rows; t.rows++ {
		t.isPaired = t.rows > k.rows || k.rowUnit != tall.rowUnit
		if t.rows <= k.rows {
			w.table("%d: {One: %s},", t.rows, w.write(t))
			continue
		}
		wide := t
		wide.panels = tuning.TallTilePanels
		w.table("%d: {Wide: Spanning{%s, %d}},", t.rows, w.write(wide), wide.panels)
	}
	w.table("},\n},")
}

func (w kernelWriter) write(t tile) string {
	name := t.routineName()
	if !w.written[name] {
		w.written[name] = true
		w.routine(name, "Tile")
		w.isa.tile(t)
	}
	return name
}

// lowest returns the fewest rows of the first tile, and of any other, when there are so many tiles or more.
// Rows are shared out evenly, so only those heights need the routines that serve beside others.
func (k kernel) lowest(tiles int) (first, other int) {
	first, other = k.rows, k.rows
	for rows := max((tiles-1)*k.rows, k.tallRows) + 1; rows <= k.rows*(tiles+k.rows); rows++ { // halves take what they can
		count := (rows + k.rows - 1) / k.rows
		first, other = min(first, (rows+count-1)/count), min(other, rows/count)
	}
	return first, other
}

// routines writes a plain tile and its variants, and returns the fields of their kernel.Routines.
func (w kernelWriter) routines(k kernel, t tile) string {
	as := func(role role, panels int) string {
		variant := t
		variant.role, variant.panels = role, panels
		return w.write(variant)
	}
	var fields string
	if k.isLinear {
		fields = "One: " + as(streaming, 1) + ", Linear: " + as(linear, 1)
	} else {
		fields = "One: " + w.write(t)
	}
	if panels := k.widePanels[t.rows]; panels > 0 {
		fields += fmt.Sprintf(", Wide: Spanning{%s, %d}", as(plain, panels), panels)
	}
	if panels := k.streamingPanels[t.rows]; panels > 0 {
		fields += fmt.Sprintf(", Streaming: Spanning{%s, %d}", as(streaming, panels), panels)
	}
	if _, other := k.lowest(t.streams); k.isSparse && t.rows >= other {
		fields += ", Sparse: " + as(sparse, 1)
	}
	reading := func(copied source) string {
		reader := t
		reader.source = copied
		return w.write(reader)
	}
	if _, lowest := k.lowest(2); k.decodes && t.rows >= lowest {
		fields += ", Decoding: " + as(decoding, 1) + ", Decoded: " + reading(decodedCopy)
	}
	if k.widenTiles == 0 {
		return fields
	}
	first, other := k.lowest(k.widenTiles)
	if t.rows >= first {
		fields += ", Widening: " + as(widening, 1)
	}
	switch {
	case t.rows < other:
	case t.multiplier == fma:
		fields += ", Widened: " + reading(widenedCopy)
	default:
		fields += ", Widened: " + reading(decodedCopy)
	}
	return fields
}

func (w kernelWriter) stridedTiles(kind weights, rows int) string {
	on := w.isa.shape()
	var list []string
	for _, width := range on.stridedWidths(rows) {
		name := fmt.Sprintf("strided%s_%dx%d_%s", kind.name, rows, width, on.name)
		w.routine(name, "Strided")
		w.isa.strided(tile{target: on, weights: kind, rows: rows, panels: 1, vectors: width / on.lanes})
		list = append(list, fmt.Sprintf("{%s, %d}", name, width))
	}
	return strings.Join(list, ", ")
}

// narrowStridedWidths suits 12 to 24 registers of sums.
func narrowStridedWidths(rows int) []int {
	switch {
	case rows == 1:
		return []int{64, 32, 16}
	case rows <= 3:
		return []int{32, 16}
	}
	return []int{16}
}
