package nn

import (
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// TopK finds the columns of each row's k highest values, from the highest down. indices has
// k of them for each row of x. Among equals the lower column comes first, and NaN is highest, as in PyTorch.
func TopK(indices []int, x tensor.Matrix, k int, p *pool.Pool) error {
	c := rowCall{x: view.Matrix(x), top: ranking{k, indices}, apply: (*rowTask).topK}
	if err := backend.CheckView("x", &c.x); err != nil {
		return err
	}
	if k < 0 || k > x.Cols() || float64(len(indices)) != float64(k)*float64(x.Rows()) {
		return shapeError("%d indices are not the top %d of each row of %d×%d", len(indices), k, x.Rows(), x.Cols())
	}
	if k == 0 {
		return nil
	}
	return c.runChecked(p)
}

type ranking struct {
	k       int
	indices []int
}

func (t *rowTask) topK(b batch) {
	for row := b.row; row < b.row+b.rows; row++ {
		best := leaders{&t.x, row, t.top.indices[row*t.top.k:][:t.top.k]}
		best.start()
		for p := range t.pieces(batch{row, 1}) {
			t.input(p, nil)
			best.admit(p.col, mem.Slice[float32](t.args.A, p.values))
		}
		best.sort()
	}
}

// leaders is a heap of a row's columns, with the one that ranks last at its root.
type leaders struct {
	x       *view.Matrix
	row     int
	columns []int
}

func (l *leaders) ranksBelow(a, b int) bool {
	first, second := l.x.At(l.row, a), l.x.At(l.row, b)
	switch firstIsNaN, secondIsNaN := first != first, second != second; {
	case firstIsNaN != secondIsNaN:
		return secondIsNaN
	case firstIsNaN || first == second:
		return a > b
	}
	return first < second
}

// sink moves a column down to its place among the first so many.
func (l *leaders) sink(at, size int) {
	c := l.columns
	for child := 2*at + 1; child < size; at, child = child, 2*child+1 {
		if child+1 < size && l.ranksBelow(c[child+1], c[child]) {
			child++
		}
		if !l.ranksBelow(c[child], c[at]) {
			return
		}
		c[at], c[child] = c[child], c[at]
	}
}

// start fills the heap with the first columns.
func (l *leaders) start() {
	for i := range l.columns {
		l.columns[i] = i
	}
	for i := len(l.columns)/2 - 1; i >= 0; i-- {
		l.sink(i, len(l.columns))
	}
}

// admit considers the values from a column on. Few get past the first comparison.
func (l *leaders) admit(first int, values []float32) {
	least := l.x.At(l.row, l.columns[0])
	for i, value := range values {
		if value <= least {
			continue
		}
		if col := first + i; col >= len(l.columns) && l.ranksBelow(l.columns[0], col) {
			l.columns[0] = col
			l.sink(0, len(l.columns))
			least = l.x.At(l.row, l.columns[0])
		}
	}
}

func (l *leaders) sort() {
	for last := len(l.columns) - 1; last > 0; last-- {
		l.columns[0], l.columns[last] = l.columns[last], l.columns[0]
		l.sink(0, last)
	}
}
