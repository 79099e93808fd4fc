package rows

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Activation is applied to each output. Its values are those of linear.Activation.
type Activation uint8

// The activations.
const (
	None Activation = iota
	ReLU
	GELU
	GELUTanh
	SiLU
)

// finishing is the argument of the last step, on float32 rows. Neither size may be 0. Strides are in bytes.
type finishing struct {
	Sums       mem.Ptr
	SumsStride int
	Y          mem.Ptr
	YStride    int
	Rows, Cols int
	Accumulate bool
}

type finishers [SiLU + 1]func(*finishing)

// Finish computes y = act(sums), or y = act(y + sums) with accumulate, rounding
// once. sums has dense float32 rows and y's shape. y may be sums itself.
func (r Routines) Finish(w *Workspace, y, sums *view.Matrix, act Activation, accumulate bool) {
	rows, cols := y.Rows(), y.Cols()
	// Any other y passes through float32, a piece at a time.
	direct := y.HasDenseRows(view.Float32)
	pieceSize := longestRun
	if !direct {
		pieceSize = len(w.staging)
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
				Call(r.finish[act], f)
				continue
			}
			piece := y.Slice(i, i+f.Rows, j, j+f.Cols)
			f.Y, f.YStride = mem.Start(w.staging[:]), 4*f.Cols
			floats := view.Dense(view.Float32, f.Rows, f.Cols, f.Cols, f.Y)
			if accumulate {
				r.Copy(w, floats, piece)
			}
			Call(r.finish[act], f)
			r.Copy(w, piece, floats)
		}
	}
}

// Gate computes y = act(a)·b, element by element, rounding once. a and b have dense float32 rows, and a is spoilt.
func (r Routines) Gate(w *Workspace, y, a, b view.Matrix, act Activation) {
	r.Finish(w, &a, &a, act, false)
	out := a
	if y.HasDenseRows(view.Float32) {
		out = y
	}
	whole := y.Cols() &^ (Block - 1)
	width := min(whole, longestRun)
	height := longestRun / max(width, 1)
	for i := 0; i < y.Rows(); i += height {
		for j := 0; j < whole; j += width {
			w.Args = Args{
				Y: out.Ptr(i, j), A: a.Ptr(i, j), B: b.Ptr(i, j),
				YStride: out.RowBytes(), AStride: a.RowBytes(), BStride: b.RowBytes(),
				Rows: min(height, y.Rows()-i), Count: min(width, whole-j),
			}
			Call(r.Multiply, &w.Args)
		}
	}
	for j := whole; j < y.Cols(); j++ {
		for i := range y.Rows() {
			out.Set(i, j, a.At(i, j)*b.At(i, j))
		}
	}
	if !y.HasDenseRows(view.Float32) {
		r.Copy(w, y, out)
	}
}
