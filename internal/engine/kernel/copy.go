package kernel

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// movers is one instruction set's routines that move and convert data.
type movers struct {
	transposeWords, transposeHalves            func(*strip)
	widenBF16, narrowBF16, widenF16, narrowF16 func(*run)
}

// run is the argument of a conversion. count is a positive multiple of runUnit.
type run struct {
	src, dst mem.Ptr
	count    int
}

const (
	runUnit = 8
	// longestRun keeps a call into assembly, which cannot be preempted, far below a millisecond.
	longestRun = 1 << 15
	// gatherBlock is the side of the squares in which a strided copy goes, so that both sides stay in cache.
	gatherBlock = 64
)

// Copy converts src into dst, which has the same shape and does not overlap it.
func (isa *ISA) Copy(w *Workspace, dst, src view.Matrix) {
	if src.Empty() {
		return
	}
	if !src.HasDenseRows(src.DType()) || !dst.HasDenseRows(dst.DType()) {
		copyStrided(&dst, &src)
		return
	}
	rows, cols := src.Rows(), src.Cols()
	for i := range rows {
		for j := 0; j < cols; j += longestRun {
			isa.copyRun(w, &dst, &src, i, j, min(longestRun, cols-j))
		}
	}
}

// copyRun converts n adjacent elements, starting at (i, j).
func (isa *ISA) copyRun(w *Workspace, dst, src *view.Matrix, i, j, n int) {
	from, to := src.DType(), dst.DType()
	if from == to {
		copy(mem.Slice[byte](dst.Ptr(i, j), n*to.Size()), mem.Slice[byte](src.Ptr(i, j), n*from.Size()))
		return
	}
	convert := func(routine func(*run), dst, src mem.Ptr, count int) {
		w.run = run{src: src, dst: dst, count: count}
		routine(&w.run)
	}
	widen := [...]func(*run){view.BFloat16: isa.widenBF16, view.Float16: isa.widenF16}[from]
	narrow := [...]func(*run){view.BFloat16: isa.narrowBF16, view.Float16: isa.narrowF16}[to]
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
	for i0 := 0; i0 < src.Rows(); i0 += gatherBlock {
		for j0 := 0; j0 < src.Cols(); j0 += gatherBlock {
			i1, j1 := min(i0+gatherBlock, src.Rows()), min(j0+gatherBlock, src.Cols())
			to, from := dst.Slice(i0, i1, j0, j1), src.Slice(i0, i1, j0, j1)
			switch {
			case to.DType() != from.DType():
				convertElements(&to, &from)
			case to.DType() == view.Float32:
				copyElements[uint32](&to, &from)
			default:
				copyElements[uint16](&to, &from)
			}
		}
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
