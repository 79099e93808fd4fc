package kernel

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Finish computes y = act(sums), or y = act(y + sums) with accumulate, rounding
// once. sums has dense float32 rows and y's shape. y may be sums itself.
func (isa *ISA) Finish(w *Workspace, y, sums *view.Matrix, act Activation, accumulate bool) {
	rows, cols := y.Rows(), y.Cols()
	// Any other y passes through float32, a piece at a time.
	direct := y.HasDenseRows(view.Float32)
	pieceSize := longestRun
	if !direct {
		pieceSize = len(w.staging) / 4
	}
	width := min(cols, pieceSize)
	height := pieceSize / max(width, 1)
	for i := 0; i < rows; i += height {
		for j := 0; j < cols; j += width {
			f := &w.finish
			f.Sums, f.SumsStride, f.Accumulate = sums.Ptr(i, j), sums.RowBytes(), accumulate
			f.Rows, f.Cols = min(height, rows-i), min(width, cols-j)
			if direct {
				f.Y, f.YStride = y.Ptr(i, j), y.RowBytes()
				isa.finishPiece(f, act)
				continue
			}
			piece := y.Slice(i, i+f.Rows, j, j+f.Cols)
			f.Y, f.YStride = mem.Start(w.staging[:]), 4*f.Cols
			floats := view.Dense(view.Float32, f.Rows, f.Cols, f.Cols, f.Y)
			if accumulate {
				isa.Copy(w, floats, piece)
			}
			isa.finishPiece(f, act)
			isa.Copy(w, piece, floats)
		}
	}
}

// finishPiece is not inlined, because its prologue is where the scheduler can preempt.
//
//go:noinline
func (isa *ISA) finishPiece(f *Finish, act Activation) { isa.finish[act](f) }
