package rows

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// run is the argument of a conversion. count is a positive multiple of runUnit.
type run struct {
	src, dst mem.Ptr
	count    int
	seen     [runUnit]uint32 // truncate leaves here every bit that is set in any value
}

const (
	runUnit = 8
	// longestRun keeps a call into assembly, which cannot be preempted, far below a millisecond.
	longestRun = 1 << 15
	// copyBlock is the side of the squares in which a strided copy goes, so that both sides stay in cache.
	copyBlock = 64
)

// Copy converts src into dst, which has the same shape and does not overlap it.
func (r Routines) Copy(w *Workspace, dst, src view.Matrix) {
	if src.Empty() {
		return
	}
	if src.Cols() == 1 && dst.RowBytes() != dst.DType().Size() { // as rows, each value would take a call
		dst, src = dst.T(), src.T()
		copyStrided(&dst, &src)
		return
	}
	if !dst.HasDenseRows(dst.DType()) {
		dst, src = dst.T(), src.T()
	}
	if dst.HasDenseRows(dst.DType()) && src.HasDenseRows(src.DType()) {
		r.copyRows(w, &dst, &src)
		return
	}
	columns := src.T()
	turns := r.TransposeHalves != nil && dst.HasDenseRows(dst.DType()) && columns.HasDenseRows(src.DType())
	for i0 := 0; i0 < src.Rows(); i0 += copyBlock {
		for j0 := 0; j0 < src.Cols(); j0 += copyBlock {
			i1, j1 := min(i0+copyBlock, src.Rows()), min(j0+copyBlock, src.Cols())
			if to, from := dst.Slice(i0, i1, j0, j1), src.Slice(i0, i1, j0, j1); turns {
				r.transpose(w, &to, &from)
			} else {
				copyStrided(&to, &from)
			}
		}
	}
}

func (r Routines) copyRows(w *Workspace, dst, src *view.Matrix) {
	// One call for many short rows lets their cache misses overlap.
	const shortRow = 256
	if r.move != nil && dst.DType() == view.Float32 && src.DType() == view.Float32 && src.Cols() <= shortRow && src.Cols()%Block == 0 {
		for i := 0; i < src.Rows(); i += longestRun / shortRow {
			a := &w.move
			a.Y, a.YStride, a.A, a.AStride = dst.Ptr(i, 0), dst.RowBytes(), src.Ptr(i, 0), src.RowBytes()
			a.Rows, a.Count = min(longestRun/shortRow, src.Rows()-i), src.Cols()
			Call(r.move, a)
		}
		return
	}
	if dst.DType() == view.BFloat16 && src.DType() == view.Float32 && r.finishNarrow[None] != nil {
		r.Finish(w, dst, src, None, false)
		return
	}
	for i := range src.Rows() {
		for j := 0; j < src.Cols(); j += longestRun {
			r.copyRun(w, dst, src, i, j, min(longestRun, src.Cols()-j))
		}
	}
}

// transpose copies a block whose columns are dense into one whose rows are.
func (r Routines) transpose(w *Workspace, dst, src *view.Matrix) {
	dtype, rows, cols := dst.DType(), src.Rows(), src.Cols()
	wholeRows, wholeCols := rows&^(StripUnitBytes/dtype.Size()-1), cols&^(StripRows-1)
	routine, chunkStride := r.TransposeWords, dst.RowBytes()
	if dtype != view.Float32 {
		routine, chunkStride = r.TransposeHalves, 2*dst.RowBytes()
	}
	for j := 0; j < wholeCols && wholeRows > 0; j += StripRows {
		strip := src.Slice(0, wholeRows, j, j+StripRows).T()
		if strip.DType() != dtype {
			converted := view.Dense(dtype, StripRows, wholeRows, wholeRows, mem.Start(w.turned[:]))
			r.copyRows(w, &converted, &strip)
			strip = converted
		}
		w.strip = Strip{
			Src: strip.Ptr(0, 0), SrcStride: strip.RowBytes(), Dst: dst.Ptr(0, j), Ahead: dst.Ptr(0, j).Addr(), Words: wholeRows * dtype.Size() / 4,
			ChunkStride: chunkStride, TurnStride: 8 * chunkStride, HalfStride: dst.RowBytes(),
		}
		Call(routine, &w.strip)
	}
	for _, rest := range [...][4]int{{0, wholeRows, wholeCols, cols}, {wholeRows, rows, 0, cols}} {
		if to, from := dst.Slice(rest[0], rest[1], rest[2], rest[3]), src.Slice(rest[0], rest[1], rest[2], rest[3]); !to.Empty() {
			copyStrided(&to, &from)
		}
	}
}

// copyRun converts n adjacent elements, starting at (i, j).
func (r Routines) copyRun(w *Workspace, dst, src *view.Matrix, i, j, n int) {
	from, to := src.DType(), dst.DType()
	if from == to {
		copy(mem.Slice[byte](dst.Ptr(i, j), n*to.Size()), mem.Slice[byte](src.Ptr(i, j), n*from.Size()))
		return
	}
	convert := func(routine func(*run), dst, src mem.Ptr, count int) {
		w.run.src, w.run.dst, w.run.count = src, dst, count
		Call(routine, &w.run)
	}
	widen := [...]func(*run){view.BFloat16: r.widenBF16, view.Float16: r.widenF16}[from]
	narrow := [...]func(*run){view.BFloat16: r.narrowBF16, view.Float16: r.narrowF16}[to]
	whole := n &^ (runUnit - 1)
	switch {
	case whole == 0:
	case narrow == nil:
		convert(widen, dst.Ptr(i, j), src.Ptr(i, j), whole)
	case widen == nil:
		convert(narrow, dst.Ptr(i, j), src.Ptr(i, j), whole)
	default:
		floats := mem.Start(w.floats[:])
		for done := 0; done < whole; done += len(w.floats) {
			count := min(len(w.floats), whole-done)
			convert(widen, floats, src.Ptr(i, j+done), count)
			convert(narrow, dst.Ptr(i, j+done), floats, count)
		}
	}
	for col := j + whole; col < j+n; col++ {
		dst.Set(i, col, src.At(i, col))
	}
}

func copyStrided(dst, src *view.Matrix) {
	switch {
	case dst.DType() != src.DType():
		convertElements(dst, src)
	case dst.DType() == view.Float32:
		copyElements[uint32](dst, src)
	default:
		copyElements[uint16](dst, src)
	}
}

func convertElements(dst, src *view.Matrix) {
	for i := range src.Rows() {
		for j := range src.Cols() {
			dst.Set(i, j, src.At(i, j))
		}
	}
}

func copyElements[T uint16 | uint32](dst, src *view.Matrix) {
	size := src.DType().Size()
	_, dstStride := dst.Strides()
	_, srcStride := src.Strides()
	for i := range src.Rows() {
		to, from := dst.Ptr(i, 0), src.Ptr(i, 0)
		for j := range src.Cols() {
			*mem.At[T](to.Add(j * dstStride * size)) = *mem.At[T](from.Add(j * srcStride * size))
		}
	}
}
