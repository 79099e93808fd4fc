package nn

import (
	"fmt"
	"sync"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
)

// valueWork is about what one value costs, in multiply-adds.
const valueWork = 16

// A rowCall is the arguments of a function that works row by row.
type rowCall struct {
	apply func(t *rowTask, b batch)
	y, x  view.Matrix

	second      view.Matrix // an input of x's shape, if it has a name
	secondName  string
	mayBeSecond bool // whether y may be that too

	gain, bias      []float32
	headSize        int // 0: a row is one head
	epsilon, factor float32
	activation      linear.Activation
	rope            rotation
	top             ranking
	window          convolution
	routes          *Routes
	lookup          lookup
}

func (c *rowCall) check() error {
	y, x, second := backend.As("y", &c.y), backend.As("x", &c.x), backend.As(c.secondName, &c.second)
	if err := backend.CheckOperands(x, y, second); err != nil {
		return err
	}
	height, width := c.x.Rows(), c.x.Cols()
	switch {
	case c.y.Rows() != height || c.y.Cols() != width:
		return shapeError("y is %d×%d, but its input is %d×%d", c.y.Rows(), c.y.Cols(), height, width)
	case c.secondName != "" && (c.second.Rows() != height || c.second.Cols() != width):
		return shapeError("%s is %d×%d, but the first input is %d×%d", c.secondName, c.second.Rows(), c.second.Cols(), height, width)
	case len(c.gain) != 0 && len(c.gain) != width && len(c.gain) != c.headSize, len(c.bias) != 0 && len(c.bias) != width:
		return shapeError("gain has %d values and bias %d, but x has %d columns", len(c.gain), len(c.bias), width)
	case !(c.epsilon >= 0):
		return shapeError("epsilon is %v, not 0 or more", c.epsilon)
	case rows.Activation(c.activation) >= rows.Activations:
		return fmt.Errorf("%w: %w: unknown %v", linear.ErrShape, linear.ErrUnsupported, c.activation)
	}
	var none view.Matrix
	x.Name = "its input, without being that very view"
	if c.y.Is(&c.x) {
		x.Matrix = &none
	}
	if c.mayBeSecond && c.y.Is(&c.second) {
		second.Matrix = &none
	}
	gain, bias := vector(c.gain), vector(c.bias)
	return backend.CheckOverlaps(y, x, second, backend.As("gain", &gain), backend.As("bias", &bias))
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
	if err := c.check(); err != nil {
		return err
	}
	return c.runChecked(p)
}

func (c *rowCall) runChecked(p *pool.Pool) error {
	if c.x.Empty() {
		return nil
	}
	level, call, err := begin(p)
	if err != nil {
		return err
	}
	defer call.End()
	j, _ := rowJobs.Get().(*rowJob)
	tasks := engine.WantedTasks(float64(c.x.Rows())*float64(c.x.Cols())*valueWork+c.lookup.work(c.x.Cols()), call.Threads())
	j.call, j.routines, j.taskRows = *c, rows.For(level), engine.CeilDiv(c.x.Rows(), tasks)
	err = call.Compute(engine.CeilDiv(c.x.Rows(), j.taskRows), j.body)
	j.call = rowCall{}
	rowJobs.Put(j)
	return err
}

func (j *rowJob) runTask(task, worker int) {
	s := engine.TakeScratch(worker)
	defer s.Release()
	t, _ := rowTasks.Get().(*rowTask)
	t.start(j, s)
	for b := range t.batches(task*j.taskRows, min((task+1)*j.taskRows, t.x.Rows())) {
		t.apply(t, b)
		s.Courtesy.Spend(b.rows * t.x.Cols() * valueWork)
	}
	t.rowState = rowState{}
	rowTasks.Put(t)
}
