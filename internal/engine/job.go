package engine

import (
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/engine/distance"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
)

// A job is one product on a pool. Jobs are reused, bodies included, so that a call allocates nothing.
type job struct {
	product  Product
	w        *Operand
	tall     Operand // which w points to in a tall batch
	plan     plan
	input    rowsAt
	prefetch distance.Call
	// If it is not 0, each thread rounds the rows of x that it needs, and this tells them from others.
	ownInput                 uint64
	backwards                bool // every other call is
	computeBody, convertBody func(task, worker int)
}

var ownInputs atomic.Uint64

var jobs = sync.Pool{New: func() any {
	j := new(job)
	j.computeBody, j.convertBody = j.compute, j.convert
	return j
}}

// Multiply cuts a product into blocks, and computes them in one parallel pass.
// A page of mapped weights that is gone becomes a panic of its task, which the pool returns as an error.
func Multiply(call crew.Call, p *Product, w *Operand) (err error) {
	j, _ := jobs.Get().(*job)
	isTall := w.takesTallTiles(p.Y.Rows())
	if isTall {
		j.tall = w.tall()
		w = &j.tall
	}
	j.product, j.w, j.input, j.backwards = *p, w, rowsAt{}, !j.backwards
	x := &j.product.X
	if !x.Empty() && canRead(w.gemm, x) {
		j.input = rowsAt{x.Ptr(0, 0), x.RowBytes()}
	}
	j.ownInput = 0
	if w.roundsOnEachThread(x.Rows(), call.Threads()) {
		j.ownInput = ownInputs.Add(1)
	}
	if x.Empty() || j.ownInput > 0 || j.input != (rowsAt{}) && !j.rowsCollide() {
		err = j.run(call)
	} else {
		err = j.convertAndRun(call)
	}
	j.product, j.w, j.input = Product{}, nil, rowsAt{}
	if isTall {
		j.tall = Operand{}
	}
	jobs.Put(j)
	return err
}

// rowsCollide reports whether x is worth copying, just to spread its rows over the cache's sets.
func (j *job) rowsCollide() bool {
	rows := j.product.X.Rows()
	if j.input.stride%tuning.CollidingBytes != 0 || rows <= j.w.gemm.Rows {
		return false
	}
	return j.w.strategyFor(rows).CopiesX
}

func (j *job) stagesX() bool { return j.input == rowsAt{} && j.ownInput == 0 }

func (j *job) run(call crew.Call) error {
	c := problem{rows: j.product.Y.Rows(), threads: call.Threads(), stagesX: j.stagesX(),
		gated: j.product.Gated}
	if c.gated {
		half := j.w.firstHalf()
		j.plan.choose(&half, &c)
	} else {
		j.plan.choose(j.w, &c)
	}
	j.prefetch = distance.Call{}
	if learner := j.w.learnerFor(c.rows); learner != nil {
		j.prefetch = learner.Begin()
	}
	err := call.Costing(Work(c.rows, j.w.panels*j.w.Width, j.w.In)).Compute(j.plan.tasks(), j.computeBody)
	j.prefetch.End(distance.Size{Bytes: j.w.Bytes(), Rows: c.rows})
	return err
}

func (j *job) compute(index, worker int) {
	if j.w.IsMapped {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	}
	s := TakeScratch(worker)
	defer s.Release()
	var t task
	t.product, t.w, t.scratch = &j.product, j.w, s
	t.block = j.plan.block(index)
	switch {
	case j.ownInput > 0:
		t.input = s.roundedRows(j, &t.block)
	case j.input != rowsAt{}:
		t.input = rowsAt{j.input.at(CeilDiv(t.block.row0, j.w.gemm.RowUnit), 0), j.input.stride}
	}
	// Choosing again is quicker than fetching the caller's choice from another core, and suits a block of fewer rows.
	j.w.choose(&t.strategy, t.block.rows, j.stagesX())
	t.strategy.Ahead = j.prefetch.Ahead(t.strategy.Ahead)
	switch {
	case j.product.Gated:
		t.runGated()
	case j.backwards && t.strategy.Alternates:
		t.runBackwards()
	default:
		t.run()
	}
}

// convertAndRun converts x once for all the tasks that read it. If no buffer
// is free for that, each task converts its own part, which is slower but waits for nobody.
func (j *job) convertAndRun(call crew.Call) error {
	y, x, g := j.product.Y, j.product.X, j.w.gemm
	most := tuning.SharedBytes / inputStride(g, x.Cols()) * g.RowUnit
	if most == 0 {
		return j.run(call)
	}
	shared := TryTakeShared()
	if shared == nil {
		return j.run(call)
	}
	defer shared.Release()
	batch := CeilDiv(x.Rows(), CeilDiv(x.Rows(), most))
	for row := 0; row < x.Rows(); row += batch {
		end := min(row+batch, x.Rows())
		j.product.Y, j.product.X = y.Slice(row, end, 0, y.Cols()), x.Slice(row, end, 0, x.Cols())
		j.input = inputIn(&shared.Buffer, g, end-row, x.Cols())
		if err := call.Compute(CeilDiv(end-row, j.rowsToConvert()), j.convertBody); err != nil {
			return err
		}
		if err := j.run(call); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) rowsToConvert() int {
	if j.w.HasIntegers() && j.product.X.HasDenseRows(view.Float32) {
		return roundUp(CeilDiv(tuning.RoundTaskValues, j.w.In), j.w.gemm.RowUnit)
	}
	return roundUp(max(1, tuning.CopyTaskValues/j.w.In), tuning.ConvertTaskRows)
}

func (j *job) convert(task, worker int) {
	if j.w.IsMapped { // it may read the gains
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	}
	s, x := TakeScratch(worker), &j.product.X
	defer s.Release()
	first, end := task*j.rowsToConvert(), min((task+1)*j.rowsToConvert(), x.Rows())
	s.packInput(j.w, rowsAt{j.input.at(first/j.w.gemm.RowUnit, 0), j.input.stride}, x.Slice(first, end, 0, x.Cols()), 0)
}
