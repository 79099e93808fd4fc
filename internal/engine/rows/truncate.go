package rows

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Truncate copies src into dense rows of bfloat16, and reports whether every value was one.
func (r Routines) Truncate(w *Workspace, dst, src view.Matrix) bool {
	height, width := 1, longestRun
	if !src.HasDenseRows(view.Float32) {
		width = len(w.staging)
	}
	if !src.HasDenseRows(src.DType()) {
		height, width = len(w.staging)/copyBlock, copyBlock
	}
	for i := 0; i < src.Rows(); i += height {
		for j := 0; j < src.Cols(); j += width {
			piece := src.Slice(i, min(i+height, src.Rows()), j, min(j+width, src.Cols()))
			if !piece.HasDenseRows(view.Float32) {
				floats := view.Dense(view.Float32, piece.Rows(), piece.Cols(), width, mem.Start(w.staging[:]))
				r.Copy(w, floats, piece)
				piece = floats
			}
			for row := range piece.Rows() {
				if !r.truncateRun(w, dst.Ptr(i+row, j), piece.Ptr(row, 0), piece.Cols()) {
					return false
				}
			}
		}
	}
	return true
}

func (r Routines) truncateRun(w *Workspace, dst, src mem.Ptr, n int) bool {
	whole, seen := n&^(runUnit-1), uint32(0)
	w.run = (run{src: src, dst: dst, count: whole})
	if whole > 0 {
		Call(r.truncate, &w.run)
	}
	for _, bits := range w.run.seen {
		seen |= bits
	}
	for i, bits := range mem.Slice[uint32](src, n)[whole:] {
		mem.Slice[uint16](dst, n)[whole+i], seen = uint16(bits>>16), seen|bits
	}
	return uint16(seen) == 0
}
