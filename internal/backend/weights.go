package backend

import (
	"slices"

	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Weights is a matrix to be packed: parts of the same width, one below the other.
type Weights struct {
	Parts      []Part
	Rows, Cols int
	Type       view.DType // float32, if the parts differ
}

// Part is some rows of weights, in memory or to be read.
type Part struct {
	Rows   int
	Matrix view.Matrix
	Read   func(dst view.Matrix, first int) error // if set, it stands in for Matrix
}

// WeightsOf returns a matrix as weights.
func WeightsOf(m view.Matrix) Weights {
	return Weights{Parts: []Part{{Rows: m.Rows(), Matrix: m}}, Rows: m.Rows(), Cols: m.Cols(), Type: m.DType()}
}

// InMemory reports whether no part has to be read. Reading runs code that may wait.
func (w *Weights) InMemory() bool {
	return !slices.ContainsFunc(w.Parts, func(p Part) bool { return p.Read != nil })
}

// A Window holds some rows of weights at a time. Its zero value is ready.
type Window struct {
	read, narrowed mem.Buffer
	space          rows.Workspace
}

// View returns the rows [first, end), where they lie if one part in memory has them all. They are valid until the next call.
func (win *Window) View(w *Weights, first, end int) (view.Matrix, error) {
	var joined view.Matrix
	top := 0
	for _, part := range w.Parts {
		from, to := max(first-top, 0), min(end-top, part.Rows)
		place := top + from - first
		top += part.Rows
		if from >= to {
			continue
		}
		if part.Read == nil && to-from == end-first {
			return part.Matrix.Slice(from, to, 0, w.Cols), nil
		}
		if place == 0 {
			joined = view.Dense(w.Type, end-first, w.Cols, w.Cols, win.read.Room((end-first)*w.Cols*w.Type.Size()))
		}
		if dst := joined.Slice(place, place+to-from, 0, w.Cols); part.Read == nil {
			rows.Native().Copy(&win.space, dst, part.Matrix.Slice(from, to, 0, w.Cols))
		} else if err := part.Read(dst, from); err != nil {
			return joined, err
		}
	}
	return joined, nil
}

// BF16 returns m as bfloat16. Unless it may round, it reports false if that would change a value.
func (win *Window) BF16(m view.Matrix, mayRound bool) (view.Matrix, bool) {
	if m.DType() == view.BFloat16 {
		return m, true
	}
	stride := m.Cols() + mem.CacheLine/2 // keeps the rows out of each other's cache sets
	dst := view.Dense(view.BFloat16, m.Rows(), m.Cols(), stride, win.narrowed.Room(2*m.Rows()*stride))
	if mayRound {
		rows.Native().Copy(&win.space, dst, m)
		return dst, true
	}
	return dst, rows.Native().Truncate(&win.space, dst, m)
}

// Release drops the addresses of the weights, which would keep them alive.
func (win *Window) Release() { win.space.Release() }
