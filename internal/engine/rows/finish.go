package rows

import (
	"math"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Activation is applied to each output. Its low byte is a linear.Activation, and its high half may hold a slope.
type Activation uint64

// The activations.
const (
	None Activation = iota
	ReLU
	GELU
	GELUTanh
	SiLU
	Sigmoid
	Tanh
	LeakyReLU
	Activations // how many there are
)

// defaultSlope is PyTorch's.
const defaultSlope = 0.01

// WithSlope gives LeakyReLU another slope than the default, unless that is 0.
func (a Activation) WithSlope(slope float32) Activation {
	if slope == 0 {
		return a
	}
	return a | Activation(math.Float32bits(slope))<<32
}

func (a Activation) function() uint8 { return uint8(a) }

func (a Activation) slope() float32 {
	if a>>32 == 0 {
		return defaultSlope
	}
	return math.Float32frombits(uint32(a >> 32))
}

// finishing is the argument of the last step, on dense rows. Neither size may be 0. Strides are in bytes.
type finishing struct {
	Sums       mem.Ptr
	SumsStride int
	Y          mem.Ptr
	YStride    int
	Rows, Cols int
	Slope      float32
	Accumulate bool
}

type finishers [Activations]func(*finishing)

// finisher returns the routine that stores straight into y, or nil.
func (r Routines) finisher(y *view.Matrix, act Activation, accumulate bool) func(*finishing) {
	switch {
	case y.HasDenseRows(view.Float32):
		return r.finish[act.function()]
	case y.HasDenseRows(view.BFloat16) && !accumulate:
		return r.finishNarrow[act.function()]
	}
	return nil
}

// A Patch is some rows of a matrix, Pitch apart, and some of its columns.
type Patch struct{ Row, Pitch, Rows, Col, Cols int }

// FinishPatch is Finish for a patch of y, if one call can do it. It follows each tile, so it makes no views:
// copying one would wait for the tile's stores.
func (r Routines) FinishPatch(
	w *Workspace, y *view.Matrix, p *Patch, sums mem.Ptr, stride int, act Activation, accumulate bool,
) bool {
	routine := r.finisher(y, act, accumulate)
	if routine == nil || p.Rows*p.Cols > longestRun {
		return false
	}
	f := &w.finish
	f.Sums, f.SumsStride, f.Accumulate = sums, stride, accumulate
	f.Y, f.YStride = y.Ptr(p.Row, p.Col), p.Pitch*y.RowBytes()
	f.Rows, f.Cols, f.Slope = p.Rows, p.Cols, act.slope()
	Call(routine, f)
	return true
}

// Finish computes y = act(sums), or y = act(y + sums) with accumulate, rounding
// once. sums has dense float32 rows and y's shape. y may be sums itself.
func (r Routines) Finish(w *Workspace, y, sums *view.Matrix, act Activation, accumulate bool) {
	rows, cols := y.Rows(), y.Cols()
	// If no routine stores into y, it passes through float32, a piece at a time.
	routine := r.finisher(y, act, accumulate)
	pieceSize := longestRun
	if routine == nil {
		pieceSize = len(w.staging)
	}
	width := min(cols, pieceSize)
	height := pieceSize / max(width, 1)
	for i := 0; i < rows; i += height {
		for j := 0; j < cols; j += width {
			f := &w.finish
			f.Sums, f.SumsStride, f.Accumulate = sums.Ptr(i, j), sums.RowBytes(), accumulate
			f.Rows, f.Cols, f.Slope = min(height, rows-i), min(width, cols-j), act.slope()
			if routine != nil {
				f.Y, f.YStride = y.Ptr(i, j), y.RowBytes()
				Call(routine, f)
				continue
			}
			piece := y.Slice(i, i+f.Rows, j, j+f.Cols)
			f.Y, f.YStride = mem.Start(w.staging[:]), 4*f.Cols
			floats := view.Dense(view.Float32, f.Rows, f.Cols, f.Cols, f.Y)
			if accumulate {
				r.Copy(w, floats, piece)
			}
			Call(r.finish[act.function()], f)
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
