package engine

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// turnedRows are transposed at a time, which is a cache line of each column.
const turnedRows = 16

// recordBytes returns the size of the records for so many values of a row.
func recordBytes(depth int) int { return CeilDiv(depth, arithmetic.Block) * kernel.RecordBytes }

// Gains returns what Int16 multiplies each input by, with zeros up to a whole unit.
func (o *Operand) Gains() []float32 {
	return mem.Slice[float32](o.Side.Add(o.Panels()*o.SideStride), roundUp(o.In, kernel.UnitDepth))
}

// roundsOnEachThread reports whether threads should round x for themselves. On a small layer or with few
// rows, that takes less time than fetching rounded rows from another core's cache.
func (o *Operand) roundsOnEachThread(rows, threads int) bool {
	if !o.HasIntegers() || min(rows, tuning.BlockRows)*recordBytes(o.In) > tuning.OwnInputBytes {
		return false
	}
	outputs := tuning.OwnInputOutputs
	if o.Bytes() > tuning.CachedBytes {
		outputs *= 2
	}
	isSmall := o.Bytes() <= tuning.CachedBytes || rows <= o.gemm.MemoryRows
	return threads == 1 || o.cutsRows(rows, threads) || isSmall && o.Out >= threads*outputs
}

// cutsRows reports whether each thread gets rows of its own, which no other need round.
func (o *Operand) cutsRows(rows, threads int) bool {
	if !o.HasIntegers() || o.Bytes() > tuning.CachedBytes {
		return false
	}
	fitsEachCore := !o.Cold && o.Bytes() <= o.cpu.SecondLevelBytes/3
	isOneTileEach := rows >= threads*(o.gemm.Rows-1) && rows <= threads*o.gemm.Rows
	return rows >= threads*tuning.Int16SplitRows || fitsEachCore && isOneTileEach
}

type rowsOfCall struct {
	call       uint64
	row0, rows int
}

// roundedRows returns a block's rows of x, which an earlier task on this thread may have left.
func (s *Scratch) roundedRows(j *job, b *block) rowsAt {
	x := &j.product.X
	rounded := inputIn(&s.rounded, j.w.gemm, b.rows, x.Cols())
	if wanted := (rowsOfCall{j.ownInput, b.row0, b.rows}); s.roundedFor != wanted {
		s.roundedFor = rowsOfCall{} // in case the gains' file has gone
		s.packInput(j.w, rounded, x.Slice(b.row0, b.row0+b.rows, 0, x.Cols()), 0)
		s.roundedFor = wanted
	}
	return rounded
}

// round writes a record for each block of some rows of x or W, whose first column starts a block.
// It reports whether they were all bfloat16 values.
func (s *Scratch) round(o *Operand, dst rowsAt, m *view.Matrix, gains []float32) (areBF16 bool) {
	const mostValues = kernel.RoundingBlocks * arithmetic.Block
	isDense, depth := m.HasDenseRows(view.Float32), min(m.Cols(), mostValues)
	if !m.HasDenseRows(m.DType()) && m.Rows() > 1 {
		depth = min(depth, mostValues/turnedRows)
	}
	r, height := &s.rounding, kernel.RoundingBlocks/CeilDiv(depth, arithmetic.Block)
	areBF16 = true
	for row := 0; row < m.Rows(); row += height {
		for k := 0; k < m.Cols(); k += depth {
			cols := min(depth, m.Cols()-k)
			r.Rows, r.Units = min(height, m.Rows()-row), CeilDiv(cols, kernel.UnitDepth)
			r.X, r.XStride, r.Gains = m.Ptr(row, k), m.RowBytes(), mem.Start(gains[k:])
			r.Out, r.OutStride = dst.at(row, recordBytes(k)), dst.stride
			if !isDense || cols%kernel.UnitDepth != 0 {
				staged := s.inUnits(o, m.Slice(row, row+r.Rows, k, k+cols))
				r.X, r.XStride = staged.first, staged.stride
			}
			areBF16 = roundBlocks(o.gemm, r) && areBF16
		}
	}
	return areBF16
}

// inUnits returns some rows as float32, in whole units.
func (s *Scratch) inUnits(o *Operand, m view.Matrix) rowsAt {
	width := roundUp(m.Cols(), kernel.UnitDepth)
	if width == m.Cols() && m.HasDenseRows(view.Float32) {
		return rowsAt{m.Ptr(0, 0), m.RowBytes()}
	}
	staged := rowsAt{s.floats.Room(4 * m.Rows() * width), 4 * width}
	o.routines().Copy(&s.Rows, view.Dense(view.Float32, m.Rows(), m.Cols(), width, staged.first), m)
	for row := 0; row < m.Rows() && width > m.Cols(); row++ {
		clear(mem.Slice[float32](staged.at(row, 4*m.Cols()), width-m.Cols()))
	}
	return staged
}

//go:noinline
func roundBlocks(g *kernel.Gemm, r *kernel.Rounding) (areBF16 bool) {
	g.Measure(r)
	var all arithmetic.Sizes
	blocks := r.RowBlocks()
	for i := range r.Rows * blocks {
		b := &r.Blocks[i]
		all.Bits |= b.Sizes.Bits
		if b.Sizes.AreUsual() {
			b.Scale = b.Sizes.UsualScale()
		} else {
			b.Scale = arithmetic.Scale(r.Balanced(i/blocks, i%blocks))
		}
	}
	g.Round(r)
	return all.AreBF16()
}

// AddSquares adds some rows of weights to their band's sums, which have whole units. See arithmetic.GainsOf.
func (o *Operand) AddSquares(s *Scratch, sums []float32, weights view.Matrix) {
	r, a, size := o.routines(), &s.Rows.Args, mem.Start(s.strip)
	most := turnedRows
	if weights.HasDenseRows(weights.DType()) {
		most = 1 // which stays in the L1 cache
	}
	for first := 0; first < weights.Rows(); first += most {
		height := min(most, weights.Rows()-first)
		strip := s.inUnits(o, weights.Slice(first, first+height, 0, o.In))
		for row := range height {
			*a = rows.Args{Y: mem.Start(sums), A: strip.at(row, 0), B: size, C: size, Rows: 1, Count: len(sums)}
			a.Ahead = tuning.RunAhead
			rows.Call(r.Magnitude, a)
			*mem.At[float32](size) = arithmetic.RowFactor(*mem.At[float32](size))
			rows.Call(r.AddSquares, a)
		}
	}
}
