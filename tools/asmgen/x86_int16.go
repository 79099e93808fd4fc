package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// An int16Form is how a tile multiplies words of two integers.
type int16Form int

const (
	multiplyThenAdd int16Form = iota // VPMADDWD and VPADDD
	dotProduct                       // VPDPWSSD
	winograd                         // that, on sums of x and W
)

// The layout of kernel.Record.
const (
	unitSteps      = 8 // words in one round of a tile's loop
	blockUnits     = 8
	recordIntegers = 4 // bytes before them, and after
)

// x86Int16 writes the kernels of Int16 in one form. Their panels are two registers wide.
type x86Int16 struct {
	x86
	form string
	int16Form
}

const int16Columns = 2

func (x x86Int16) tallest() int {
	if x.is512() {
		return tuning.AVX512Int16Rows
	}
	return tuning.TileRows
}

func (x x86Int16) writeKernels() {
	x.table("import %q\n", "github.com/packmul/packmul/internal/engine/arithmetic")
	x.table("var %sInt16Gemms = []Gemm{", x.form)
	for _, source := range []source{plainPanel, compactPanel} {
		codeLanes, widenTiles := 0, 0
		if source == compactPanel {
			codeLanes, widenTiles = x.vectorBytes(), tuning.DecodeTiles
		}
		x.table("{\nPacking: Packing{Type: bfloat16Type, Order: Integers, Width: %d, Streams: %d, CodeLanes: %d},",
			int16Columns*x.lanes, x.streams, codeLanes)
		x.table("Arithmetic: arithmetic.Int16, Rows: %d, RowUnit: 1, Step: 2,", x.tallest())
		x.table("MemoryRows: %d, WidenTiles: %d,", x.memoryRows, widenTiles)
		x.table("Measure: measureInt16_%s, Round: roundInt16_%[1]s,", x.name)
		if source == compactPanel {
			x.table("Compress: compressInt16_%s,", x.name)
		}
		x.table("Tiles: []Routines{")
		for rows := 1; rows <= x.tallest(); rows++ {
			x.table("%d: {%s},", rows, x.routines(source, rows))
		}
		x.table("},\n},")
	}
	x.table("}")
}

// routines writes the tiles of one height, and returns the fields of their kernel.Routines.
func (x x86Int16) routines(from source, rows int) string {
	write := func(from source, role role) string {
		kind := [...]string{plainPanel: "", compactPanel: "Compact", decodedCopy: "Decoded"}[from]
		name := fmt.Sprintf("gemmInt16%s_%dx%d_%s%s", kind, rows, int16Columns*x.lanes, x.form, role)
		x.routine(name, "Tile")
		int16Tile{x, from, role, rows}.write()
		return name
	}
	lowestFirst, lowestOther := kernel{rows: x.tallest()}.lowest(2)
	lone := write(from, streaming)
	one := lone
	if from == plainPanel && rows >= lowestOther {
		one = write(from, plain)
	}
	fields := fmt.Sprintf("One: %s, Streaming: Spanning{%s, 1}", one, lone)
	if _, lowest := (kernel{rows: x.tallest()}).lowest(x.streams); x.int16Form == winograd && from == plainPanel &&
		rows >= lowest {
		fields += ", Sparse: " + write(from, sparse)
	}
	if x.int16Form == winograd {
		fields += ", Linear: " + write(from, linear)
	}
	if from == compactPanel && rows >= lowestFirst {
		fields += ", Widening: " + write(from, widening)
	}
	if from == compactPanel && rows >= lowestOther {
		fields += ", Widened: " + write(decodedCopy, plain)
	}
	return fields
}

// dotWords adds the products of two registers' words to a sum. It may overwrite spare.
func (x x86Int16) dotWords(sum, a, b, spare int) {
	switch {
	case x.int16Form == multiplyThenAdd:
		x.ins("VPMADDWD %s, %s, %s", x.v(b), x.v(a), x.v(spare))
		x.ins("VPADDD %s, %s, %[2]s", x.v(spare), x.v(sum))
	case x.is512():
		x.ins("VPDPWSSD %s, %s, %s", x.v(b), x.v(a), x.v(sum))
	default: // Go's assembler has only AVX-512's encoding. This is VEX.256.66.0F38.W0 52 /r.
		x.encoded([]int{
			0xc4,
			(^sum>>3&1)<<7 | 1<<6 | (^b>>3&1)<<5 | 0b10,
			(^a&15)<<3 | 0b101,
			0x52,
			0b11<<6 | (sum&7)<<3 | b&7,
		}, "{vex} vpdpwssd %%ymm%d, %%ymm%d, %%ymm%d", b, a, sum)
	}
}
