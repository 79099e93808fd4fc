package kernel

import (
	"math"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/mem"
)

// A rounded row is a record for each block: the term that starts Winograd's sum, the integers, and the scale.
// The last block has only as many units as it needs.
const (
	// UnitDepth is the values of k that one round of an int16 tile's loop takes.
	UnitDepth = 16
	// RecordBytes is the size of a whole block's record.
	RecordBytes = 4 + 2*arithmetic.Block + 4
)

// winogradWords start the pairs of words that Winograd's form takes, within a unit. The other two are plain steps.
var winogradWords = [...]int{0, 3, 6}

// A Record is one block of a rounded row.
type Record struct {
	Term     *int32
	Integers []int16
	Scale    *float32
}

// RecordAt returns the record of so many values, in whole units.
func RecordAt(at mem.Ptr, depth int) Record {
	return Record{mem.At[int32](at), mem.Slice[int16](at.Add(4), depth), mem.At[float32](at.Add(4 + 2*depth))}
}

// SetTerm takes away the products that the pairs of words make among themselves.
func (r Record) SetTerm() {
	var term int32
	for unit := 0; unit < len(r.Integers); unit += UnitDepth {
		for _, word := range winogradWords {
			v := r.Integers[unit+2*word:][:4]
			term -= int32(v[0])*int32(v[2]) + int32(v[1])*int32(v[3])
		}
	}
	*r.Term = term
}

// Rounding is the argument of the routines that round rows of float32 values, times their gains, to records.
// Measure fills in each block's sizes. Round then needs each one's scale.
type Rounding struct {
	X, Gains, Out      mem.Ptr
	XStride, OutStride int
	Rows, Units        int
	Blocks             [RoundingBlocks]Measured // of one row, and then of the next

	balanced [arithmetic.Block]float32
}

// RoundingBlocks is the most in one call. Their values stay in the L1 cache.
const RoundingBlocks = 32

// Measured is a block's sizes, and its scale.
type Measured struct {
	Sizes arithmetic.Sizes
	Scale float32
}

// Balanced returns a block's values times their gains. They are valid until the next call.
func (r *Rounding) Balanced(row, block int) []float32 {
	first := block * arithmetic.Block
	values := r.balanced[:min(arithmetic.Block, r.Units*UnitDepth-first)]
	x := mem.Slice[float32](r.X.Add(row*r.XStride+4*first), len(values))
	for k, gain := range mem.Slice[float32](r.Gains.Add(4*first), len(values)) {
		values[k] = x[k] * gain
	}
	return values
}

// RowBlocks returns the blocks in each row.
func (r *Rounding) RowBlocks() int {
	return (r.Units*UnitDepth + arithmetic.Block - 1) / arithmetic.Block
}

func portableMeasure(r *Rounding) {
	for i := range r.Rows * r.RowBlocks() {
		r.Blocks[i].Sizes = arithmetic.Measure(r.Balanced(i/r.RowBlocks(), i%r.RowBlocks()))
	}
}

func portableRound(r *Rounding) {
	for i, measured := range r.Blocks[:r.Rows*r.RowBlocks()] {
		row, block := i/r.RowBlocks(), i%r.RowBlocks()
		values, factor := r.Balanced(row, block), 1/measured.Scale
		record := RecordAt(r.Out.Add(row*r.OutStride+block*RecordBytes), len(values))
		for k, v := range values {
			record.Integers[k] = arithmetic.Round(v, factor)
		}
		record.SetTerm()
		*record.Scale = measured.Scale
	}
}

// Splitting is the argument of the routine that splits two rows of integers into bytes. Each unit becomes four pieces.
type Splitting struct {
	First, Second, Dst mem.Ptr
	PieceStride, Units int
}

// PieceBytes is eight bytes of one row, and then eight of the other.
const PieceBytes = 16

// ScaleOfExponent returns a compact block's scale, of which only the exponent is kept.
func ScaleOfExponent(exponent byte) float32 { return math.Float32frombits(uint32(exponent) << 23) }

// Multipliers has what each code of a compact integer multiplies its byte by.
var Multipliers = [TableBytes]int8{0, 1, 2, 4, 8, 16, 32, 64, 0, -1, -2, -4, -8, -16, -32, -64}

const portableInt16Width = 16

// portableInt16Set is slower than float32. It serves files that other CPUs have packed.
func portableInt16Set() *Set {
	g := Gemm{
		Packing:    Packing{Type: bfloat16Type, Order: Integers, Width: portableInt16Width, Streams: 1},
		Arithmetic: arithmetic.Int16, Rows: portableRows, RowUnit: 1, Step: 2,
		Tiles: make([]Routines, portableRows+1), Measure: portableMeasure, Round: portableRound,
	}
	for rows := 1; rows <= portableRows; rows++ {
		g.Tiles[rows].One = func(t *Tile) {
			for row := range rows {
				portableInt16Row(t, row)
			}
		}
	}
	return &Set{Arithmetic: arithmetic.Int16, name: "int16-portable", gemms: []Gemm{g}}
}

func portableInt16Row(t *Tile, row int) {
	const width = portableInt16Width
	y := mem.Slice[float32](t.Out.Add(row*t.OutStride), width)
	copy(y, mem.Slice[float32](t.Start.Add(row*t.StartStride), width))
	depth := (2*t.Steps + UnitDepth - 1) &^ (UnitDepth - 1)
	for block := 0; block*arithmetic.Block < depth; block++ {
		first := block * arithmetic.Block
		x := RecordAt(t.X.Add(row*t.XStride+block*RecordBytes), min(arithmetic.Block, depth-first))
		var sums [width]int32
		for k := 0; k < len(x.Integers); k += 2 {
			even, odd := int32(x.Integers[k]), int32(x.Integers[k+1])
			w := (*[2 * width]int16)(mem.Slice[int16](t.W.Add(2*width*(first+k)), 2*width))
			for j := range sums {
				sums[j] += even*int32(w[2*j]) + odd*int32(w[2*j+1])
			}
		}
		for j, scale := range mem.Slice[float32](t.Table.Add(block*8*width), width) {
			y[j] = arithmetic.AddBlock(y[j], sums[j], *x.Scale, scale)
		}
	}
}
