package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// InPlaceRows is the most rows that MultiplyInPlace takes at a time.
const InPlaceRows = 48

// An inPlace is a block of a product whose weights are not packed.
type inPlace struct {
	scratch *Scratch
	set     *kernel.Set
	x, b    view.Matrix
	sums    rowsAt
}

// MultiplyInPlace is the serial routine for a [K, N] matrix b that is read where it lies.
// It takes any b, but is fast only if b's rows are dense, or if its columns are and x has few rows.
func (s *Scratch) MultiplyInPlace(set *kernel.Set, p *Product, b *view.Matrix) {
	whole := b.Cols() &^ (kernel.StridedUnit - 1)
	for row := 0; row < p.Y.Rows(); row += InPlaceRows {
		rowEnd := min(row+InPlaceRows, p.Y.Rows())
		var end int
		for col := 0; col < b.Cols(); col = end {
			end = min(col+tuning.InPlaceSpan, whole)
			if col == whole {
				end = b.Cols()
			}
			y := p.Y.Slice(row, rowEnd, col, end)
			block := inPlace{scratch: s, set: set, x: p.X.Slice(row, rowEnd, 0, b.Rows()), b: b.Slice(0, b.Rows(), col, end)}
			if p.storesSums() && col < whole {
				block.sums = rowsAt{y.Ptr(0, 0), y.RowBytes()}
				block.run()
				continue
			}
			block.sums.stride = 4*roundUp(end-col, kernel.StridedUnit) + mem.CacheLine
			block.sums.first = s.sums.Room(y.Rows() * block.sums.stride)
			block.run()
			p.finish(s, rows.For(set.Level), &y, block.sums)
		}
	}
}

func (p *inPlace) run() {
	depth, cols, columns, done := p.b.Rows(), p.b.Cols(), p.b.T(), 0
	switch {
	case cols%kernel.StridedUnit != 0:
	case p.b.HasDenseRows(p.b.DType()):
		stretch := depth
		if depth*cols*p.b.DType().Size() > tuning.SmallBytes {
			stretch = max(tuning.InPlaceDepth, roundUp(tuning.ShortStretchBytes/(4*cols), tuning.InPlaceDepth))
		}
		for ; done < depth; done += stretch {
			piece := p.b.Slice(done, min(done+stretch, depth), 0, cols)
			p.multiply(done, &piece)
		}
	case columns.HasDenseRows(view.Float32) && p.x.Rows() <= kernel.TransposingRows:
		done = depth &^ (kernel.StridedUnit - 1)
		for k := 0; k < done; k += tuning.StreamDepth {
			p.multiplyTransposed(k, min(k+tuning.StreamDepth, done))
		}
	}
	// What is left passes through scratch.
	width := roundUp(cols, kernel.StridedUnit)
	for stretch := max(tuning.InPlaceDepth, tuning.ShortStretchBytes/(4*width)); done < depth; done += stretch {
		n := min(stretch, depth-done)
		piece := view.Dense(view.Float32, n, width, width, p.scratch.weights.Room(4*n*width))
		rows.For(p.set.Level).Copy(&p.scratch.Rows, piece.Slice(0, n, 0, cols), p.b.Slice(done, done+n, 0, cols))
		p.multiply(done, &piece)
	}
}

// findX returns the values [k0, k1) of x, as float32.
func (p *inPlace) findX(k0, k1 int) rowsAt {
	if p.x.HasDenseRows(view.Float32) {
		return rowsAt{p.x.Ptr(0, k0), p.x.RowBytes()}
	}
	staged := view.Dense(view.Float32, p.x.Rows(), k1-k0, k1-k0, p.scratch.x.Room(4*p.x.Rows()*(k1-k0)))
	rows.For(p.set.Level).Copy(&p.scratch.Rows, staged, p.x.Slice(0, p.x.Rows(), k0, k1))
	return rowsAt{staged.Ptr(0, 0), staged.RowBytes()}
}

// multiply adds the products of the rows of b from k on, which piece holds.
func (p *inPlace) multiply(k int, piece *view.Matrix) {
	x, a, height := p.findX(k, k+piece.Rows()), &p.scratch.Strided, p.x.Rows()
	a.XStride, a.W, a.WStride, a.OutStride = x.stride, piece.Ptr(0, 0), piece.RowBytes(), p.sums.stride
	a.Steps, a.Ahead, a.Continues = piece.Rows(), piece.Rows()*a.WStride, k > 0 // the next piece
	for row, tiles := 0, CeilDiv(height, kernel.StridedRows); tiles > 0; tiles-- {
		tileRows := CeilDiv(height-row, tiles)
		a.X, a.Out = x.at(row, 0), p.sums.at(row, 0)
		p.set.Multiply(a, piece.DType(), tileRows, piece.Cols())
		row += tileRows
	}
	p.scratch.Courtesy.Spend((height + tuning.WeightRows) * piece.Rows() * piece.Cols())
}

func (p *inPlace) multiplyTransposed(k0, k1 int) {
	const width = 4 * kernel.StridedUnit // with tuning.StreamDepth, 1 MiB for one call
	x, a, columns := p.findX(k0, k1), &p.scratch.Strided, p.b.T()
	a.X, a.XStride, a.WStride, a.OutStride = x.first, x.stride, columns.RowBytes(), p.sums.stride
	a.Steps, a.Ahead, a.Continues = k1-k0, tuning.StreamAhead, k0 > 0
	for col := 0; col < columns.Rows(); col += width {
		a.W, a.Out = columns.Ptr(col, k0), p.sums.at(0, 4*col)
		p.set.MultiplyTransposed(a, p.x.Rows(), min(width, columns.Rows()-col))
		p.scratch.Courtesy.Spend((p.x.Rows() + tuning.WeightRows) * a.Steps * width)
	}
}
