package nn

import (
	"cmp"
	"fmt"
	"iter"
	"sync"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
)

const (
	// A row goes through the routines in pieces, whose sums are added in float64. That bounds
	// both scratch and rounding errors, and so it is part of every result.
	pieceValues = 2048
	// valueWork is about what one value costs, in multiply-adds.
	valueWork = 16
)

// A rowCall is the arguments of a function that works row by row.
type rowCall struct {
	apply      func(t *rowTask, row int)
	together   func(t *rowTask, first, end int) // if set, it gives apply's bits for rows that lie direct and make one piece in all
	y, x, up   view.Matrix
	gated      bool
	gain, bias []float32
	epsilon    float32
	activation linear.Activation
	rope       rotation
}

func (c *rowCall) check() error {
	if err := cmp.Or(backend.CheckView("x", &c.x), backend.CheckView("y", &c.y), backend.CheckView("up", &c.up)); err != nil {
		return err
	}
	height, width := c.x.Rows(), c.x.Cols()
	switch {
	case c.y.Rows() != height || c.y.Cols() != width:
		return shapeError("y is %d×%d, but its input is %d×%d", c.y.Rows(), c.y.Cols(), height, width)
	case c.gated && (c.up.Rows() != height || c.up.Cols() != width):
		return shapeError("up is %d×%d, but gate is %d×%d", c.up.Rows(), c.up.Cols(), height, width)
	case len(c.gain) != 0 && len(c.gain) != width, len(c.bias) != 0 && len(c.bias) != width:
		return shapeError("gain has %d values and bias %d, but x has %d columns", len(c.gain), len(c.bias), width)
	case !(c.epsilon >= 0):
		return shapeError("epsilon is %v, not 0 or more", c.epsilon)
	case c.activation > linear.SiLU:
		return fmt.Errorf("%w: %w: unknown %v", linear.ErrShape, linear.ErrUnsupported, c.activation)
	}
	if !c.y.Is(&c.x) {
		if err := backend.CheckApart("y", &c.y, "its input, without being that very view", &c.x); err != nil {
			return err
		}
	}
	gain, bias := vector(c.gain), vector(c.bias)
	return cmp.Or(backend.CheckOutput("y", &c.y), backend.CheckApart("y", &c.y, "up", &c.up),
		backend.CheckApart("y", &c.y, "gain", &gain), backend.CheckApart("y", &c.y, "bias", &bias))
}

func vector(values []float32) view.Matrix {
	return view.Dense(view.Float32, 1, len(values), len(values), mem.Start(values))
}

// A rowJob is a call in progress. Jobs are reused, body included, so that a call allocates nothing.
type rowJob struct {
	call     rowCall
	routines rows.Routines
	taskRows int
	body     func(task, worker int)
}

var (
	rowJobs = sync.Pool{New: func() any {
		j := new(rowJob)
		j.body = j.runTask
		return j
	}}
	rowTasks = sync.Pool{New: func() any { return new(rowTask) }}
)

func (c rowCall) run(p *pool.Pool) error {
	if err := c.check(); err != nil || c.y.Empty() {
		return err
	}
	level, call, err := begin(p)
	if err != nil {
		return err
	}
	defer call.End()
	j, _ := rowJobs.Get().(*rowJob)
	tasks := engine.WantedTasks(float64(c.y.Rows())*float64(c.y.Cols())*valueWork, call.Threads())
	j.call, j.routines, j.taskRows = c, rows.For(level), engine.CeilDiv(c.y.Rows(), tasks)
	err = call.Compute(engine.CeilDiv(c.y.Rows(), j.taskRows), j.body)
	j.call = rowCall{}
	rowJobs.Put(j)
	return err
}

// A rowTask takes rows through the routines, a piece at a time.
type rowTask struct {
	*rowCall
	routines rows.Routines
	scratch  *engine.Scratch
	args     *rows.Args
	room     [4][]float32 // for pieces that the routines cannot take where they lie
	result   []float32
}

// The uses of rowTask.room.
const (
	forInput = iota
	forOutput
	forFactor
	forTerm
)

func (j *rowJob) runTask(task, worker int) {
	s := engine.TakeScratch(worker)
	defer s.Release()
	t, _ := rowTasks.Get().(*rowTask)
	*t = rowTask{rowCall: &j.call, routines: j.routines, scratch: s, args: &s.Rows.Args}
	all := mem.Slice[float32](s.Room(4*(len(t.room)*pieceValues+rows.Block)), len(t.room)*pieceValues+rows.Block)
	for i := range t.room {
		t.room[i] = all[i*pieceValues:][:pieceValues]
	}
	t.result, *t.args = all[len(t.room)*pieceValues:], rows.Args{Rows: 1}
	whole, step := piece{values: t.x.Cols()}, 1
	if t.together != nil && whole.isDirect(&t.x) && whole.isDirect(&t.y) {
		step = max(1, pieceValues/whole.values)
	}
	for row, end := task*j.taskRows, min((task+1)*j.taskRows, t.y.Rows()); row < end; row += step {
		if step > 1 {
			t.together(t, row, min(row+step, end))
		} else {
			t.apply(t, row)
		}
		s.Courtesy.Spend(step * whole.values * valueWork)
	}
	*t = rowTask{}
	rowTasks.Put(t)
}

// A piece is so many values of a row, from a column on.
type piece struct{ row, col, values int }

// pieces yields a row's pieces, and sets the routines' count for each.
func (t *rowTask) pieces(row int) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for col := 0; col < t.x.Cols(); col += pieceValues {
			p := piece{row, col, min(pieceValues, t.x.Cols()-col)}
			if t.args.Count = wholeBlocks(p.values); !yield(p) {
				return
			}
		}
	}
}

// isDirect reports whether the routines can take the piece of m where it lies.
func (p piece) isDirect(m *view.Matrix) bool {
	return p.values%rows.Block == 0 && m.HasDenseRows(view.Float32)
}

func (p piece) of(m *view.Matrix) view.Matrix { return m.Slice(p.row, p.row+1, p.col, p.col+p.values) }

// load returns a piece of m as float32, padded to whole blocks with a value.
func (t *rowTask) load(m *view.Matrix, p piece, use int, padding float32) mem.Ptr {
	if p.isDirect(m) {
		return m.Ptr(p.row, p.col)
	}
	room := t.room[use]
	t.routines.Copy(&t.scratch.Rows, vector(room[:p.values]), p.of(m))
	fill(room[p.values:wholeBlocks(p.values)], padding)
	return mem.Start(room)
}

// output returns where to write a piece of y, which store then completes.
func (t *rowTask) output(p piece) mem.Ptr {
	if p.isDirect(&t.y) {
		return t.y.Ptr(p.row, p.col)
	}
	return mem.Start(t.room[forOutput])
}

func (t *rowTask) store(p piece) {
	if !p.isDirect(&t.y) {
		t.routines.Copy(&t.scratch.Rows, p.of(&t.y), vector(t.room[forOutput][:p.values]))
	}
}

// reduce runs a routine that has one result.
func (t *rowTask) reduce(routine func(*rows.Args)) float32 {
	t.args.B, t.args.C = mem.Start(t.result), mem.Start(t.result)
	rows.Call(routine, t.args)
	return t.result[0]
}
