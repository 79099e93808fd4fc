package engine

import (
	"errors"
	"math"
	"math/bits"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// NotBF16 is why some weights cannot be compact.
const NotBF16 = "they are not all bfloat16 values"

// Why weights do not fit an operand of integers.
var (
	ErrOutOfRange = errors.New("a weight is not finite, or is beyond 10³²")
	ErrNotCompact = errors.New(NotBF16)
)

// integerDepth is the values of k that are packed at a time.
const integerDepth = 32 * arithmetic.Block

// PackRounded rounds the weights of one panel, times the inverses of the gains.
func (o *Operand) PackRounded(s *Scratch, panel int, weights view.Matrix, inverses []float32) error {
	return o.packRecords(s, panel, func(dst rowsAt, k0, k1 int) (areCompact bool) {
		piece := weights.Slice(0, weights.Rows(), k0, k1)
		return s.round(o, dst, &piece, inverses[k0:])
	})
}

// Repack fills one panel with the very integers and scales of another operand, which may be in any layout.
func (o *Operand) Repack(s *Scratch, panel int, from *Operand) error {
	return o.packRecords(s, panel, func(dst rowsAt, k0, k1 int) (areCompact bool) {
		areCompact = true
		for row := range min(o.Width, o.Out-panel*o.Width) {
			for k := k0; k < k1; k += arithmetic.Block {
				record := kernel.RecordAt(dst.at(row, recordBytes(k-k0)), o.blockDepth(k))
				from.readRecord(record, panel*o.Width+row, k)
				*record.Term = 0
				if o.Order == kernel.Integers {
					record.SetTerm()
				}
				areCompact = areCompact && o.IsCompact() && canCode(record)
			}
		}
		return areCompact
	})
}

// canCode reports whether the scale is a power of two, and each integer a byte times one.
func canCode(r kernel.Record) bool {
	for _, integer := range r.Integers {
		magnitude := uint16(max(integer, -integer))
		if magnitude > arithmetic.LargestInteger || bits.Len16(magnitude)-bits.TrailingZeros16(magnitude) > 8 {
			return false
		}
	}
	return kernel.ScaleOfExponent(exponentOf(*r.Scale)) == *r.Scale
}

func exponentOf(scale float32) byte { return byte(math.Float32bits(scale) >> 23) }

// blockDepth returns the values in a record of the block at k.
func (o *Operand) blockDepth(k int) int {
	return min(arithmetic.Block, roundUp(o.In-k, kernel.UnitDepth))
}

// packRecords packs a panel from the records that fill writes, a piece at a time.
func (o *Operand) packRecords(s *Scratch, index int, fill func(dst rowsAt, k0, k1 int) (areCompact bool)) error {
	stride := recordBytes(min(o.In, integerDepth))
	to, records := o.panelAt(index), rowsAt{s.records.Room(o.Width * stride), stride}
	if o.Out < (index+1)*o.Width {
		clear(mem.Slice[byte](records.first, o.Width*records.stride))
	}
	for k0 := 0; k0 < o.In; k0 += integerDepth {
		k1 := min(k0+integerDepth, o.In)
		if !fill(records, k0, k1) && o.IsCompact() {
			return ErrNotCompact
		}
		for k := k0; k < k1; k += arithmetic.Block {
			block, rest := rowsAt{records.at(0, recordBytes(k-k0)), records.stride}, to
			if err := o.packSide(o.blockSide(index, k), block, o.blockDepth(k)); err != nil {
				return err
			}
			rest.first = to.chunk(k / to.ChunkDepth())
			o.packBlock(s, rest, block, o.blockDepth(k))
		}
	}
	return nil
}

// blockSide returns where a panel has the scales of the block at k.
func (o *Operand) blockSide(panel, k int) mem.Ptr {
	return o.Side.Add(panel*o.SideStride + k/arithmetic.Block*o.BlockSideBytes())
}

// packSide takes a block's records, which have so many values each.
func (o *Operand) packSide(side mem.Ptr, records rowsAt, depth int) error {
	isCompact := o.IsCompact()
	for row := range o.Width {
		record := kernel.RecordAt(records.at(row, 0), depth)
		switch scale := *record.Scale; {
		case !(scale <= arithmetic.LargestWeightScale):
			return ErrOutOfRange
		case isCompact:
			*mem.At[byte](side.Add(row)) = exponentOf(scale)
		default:
			*mem.At[float32](side.Add(4 * row)) = scale
			*mem.At[int32](side.Add(4 * (o.Width + row))) = *record.Term
		}
	}
	return nil
}

// packBlock transposes their integers into a panel that starts at the block.
func (o *Operand) packBlock(s *Scratch, to panel, records rowsAt, depth int) {
	if o.Order == kernel.SplitIntegers {
		o.splitBlock(s, to, records, depth)
		return
	}
	plain, strip, transpose := to, &s.Rows.Strip, o.routines().TransposeWords
	if o.IsCompact() {
		bytes := 2 * arithmetic.Block * o.Width
		plain.first, plain.chunkStride, plain.turnStride = s.Room(bytes), 4*o.Width, kernel.TurnChunks*4*o.Width
		clear(mem.Slice[byte](plain.first, bytes)[2*depth*o.Width:])
	}
	strip.SrcStride, strip.ChunkStride, strip.TurnStride = records.stride, plain.chunkStride, plain.turnStride
	strip.Words = depth / 2
	blockBytes := o.Offset(arithmetic.Block)
	for row := 0; row < o.Width; row += rows.StripRows {
		strip.Src, strip.Dst = mem.Start(kernel.RecordAt(records.at(row, 0), depth).Integers), plain.first.Add(4*row)
		strip.Ahead = to.first.Addr() + uintptr(blockBytes+blockBytes*row/o.Width) // as in pack
		rows.Call(transpose, strip)
	}
	if o.IsCompact() {
		c := &s.coding
		c.Plain, c.Compact = plain.first, to.first
		c.ChunkStride, c.TurnStride, c.Turns = to.chunkStride, to.turnStride, CeilDiv(depth, 2*kernel.UnitDepth)
		o.gemm.Compress(c)
	}
}
