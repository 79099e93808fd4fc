package nn

import (
	"iter"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

const (
	// A row goes through the routines in pieces, whose sums are added in float64. That bounds
	// both scratch and rounding errors, and so it is part of every result.
	pieceValues = 2048
	batchRows   = pieceValues / rows.Block
)

// A rowTask takes rows through the routines, a piece at a time.
type rowTask struct {
	rowState

	// These have a value for each row of a batch.
	centres, results [batchRows]float32
	sums             [2][batchRows]float64

	bags bagRoom
}

type rowState struct {
	*rowCall
	y, x     view.Matrix // the call's, or the heads of one of its rows
	routines rows.Routines
	scratch  *engine.Scratch
	args     *rows.Args
	room     [4][]float32 // for pieces that the routines cannot take where they lie
}

// The uses of rowTask.room.
const (
	forInput = iota
	forOutput
	forFactor
	forTerm
)

func (t *rowTask) start(j *rowJob, s *engine.Scratch) {
	t.rowState = rowState{rowCall: &j.call, y: j.call.y, x: j.call.x, routines: j.routines, scratch: s, args: &s.Rows.Args}
	all := mem.Slice[float32](s.Room(4*len(t.room)*pieceValues), len(t.room)*pieceValues)
	for i := range t.room {
		t.room[i] = all[i*pieceValues:][:pieceValues]
	}
	*t.args = rows.Args{}
}

// A batch is one long row, or as many short ones as make a piece. Those
// go through each routine together, since one alone would mostly wait for its own sums.
type batch struct{ row, rows int }

func (t *rowTask) batches(first, end int) iter.Seq[batch] {
	step := max(1, pieceValues/wholeBlocks(t.x.Cols()))
	return func(yield func(batch) bool) {
		for row := first; row < end; row += step {
			if !yield(batch{row, min(step, end-row)}) {
				return
			}
		}
	}
}

// A piece is so many values of each of a batch's rows, from a column on.
type piece struct {
	batch
	col, values int
}

// pieces yields a batch's pieces, and sets the routines' sizes for each.
func (t *rowTask) pieces(b batch) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for col := 0; col < t.x.Cols(); col += pieceValues {
			p := piece{b, col, min(pieceValues, t.x.Cols()-col)}
			t.args.Rows, t.args.Count = b.rows, wholeBlocks(p.values)
			if !yield(p) {
				return
			}
		}
	}
}

// inRow returns the same columns of another row.
func (p piece) inRow(row int) piece { return piece{batch{row, 1}, p.col, p.values} }

// isDirect reports whether the routines can take the piece of m where it lies.
func (p piece) isDirect(m *view.Matrix) bool {
	return p.values%rows.Block == 0 && m.HasDenseRows(view.Float32)
}

func (p piece) of(m *view.Matrix) view.Matrix {
	return m.Slice(p.row, p.row+p.rows, p.col, p.col+p.values)
}

// inRoom returns where a piece lies in one of the rooms.
func (t *rowTask) inRoom(p piece, use int) view.Matrix {
	return view.Dense(view.Float32, p.rows, p.values, wholeBlocks(p.values), mem.Start(t.room[use]))
}

// load returns a piece of m as float32, and its stride. Each row is padded to whole blocks with its padding, or zeros.
func (t *rowTask) load(m *view.Matrix, p piece, use int, padding []float32) (mem.Ptr, int) {
	if p.isDirect(m) {
		return m.Ptr(p.row, p.col), m.RowBytes()
	}
	t.routines.Copy(&t.scratch.Rows, t.inRoom(p, use), p.of(m))
	width := wholeBlocks(p.values)
	for i := range p.rows {
		rest := t.room[use][i*width+p.values : (i+1)*width]
		if padding == nil {
			clear(rest)
		} else {
			fill(rest, padding[i])
		}
	}
	return mem.Start(t.room[use]), 4 * width
}

// input makes a piece of x the routines' A.
func (t *rowTask) input(p piece, padding []float32) {
	t.args.A, t.args.AStride = t.load(&t.x, p, forInput, padding)
}

// output makes a piece of y the routines' Y, which store then completes.
func (t *rowTask) output(p piece) {
	if p.isDirect(&t.y) {
		t.args.Y, t.args.YStride = t.y.Ptr(p.row, p.col), t.y.RowBytes()
	} else {
		t.args.Y, t.args.YStride = mem.Start(t.room[forOutput]), 4*wholeBlocks(p.values)
	}
}

func (t *rowTask) store(p piece) {
	if !p.isDirect(&t.y) {
		t.routines.Copy(&t.scratch.Rows, p.of(&t.y), t.inRoom(p, forOutput))
	}
}

// callWith runs a routine that takes or gives one value for each row in b, and may give another in t.results.
func (t *rowTask) callWith(routine func(*rows.Args), b []float32) {
	a := t.args
	a.B, a.BStride, a.C, a.CStride = mem.Start(b), 4, mem.Start(t.results[:]), 4
	rows.Call(routine, a)
}

// addResults adds t.results to the sums of a batch's rows.
func (t *rowTask) addResults(sums []float64) {
	for i := range sums {
		sums[i] += float64(t.results[i])
	}
}

// zeroSums returns the nth list of sums for a batch.
func (t *rowTask) zeroSums(n int, b batch) []float64 {
	sums := t.sums[n][:b.rows]
	clear(sums)
	return sums
}
