package engine

import (
	"runtime/debug"
	"sync"

	"github.com/packmul/packmul/internal/threads/crew"
)

// A job is one product on a pool. Jobs are reused, bodies included, so that a call allocates nothing.
type job struct {
	product                            Product
	w                                  *Operand
	plan                               plan
	input                              rowsAt
	backwards                          bool // every other call is
	tinyBody, computeBody, convertBody func(task, worker int)
}

var jobs = sync.Pool{New: func() any {
	j := new(job)
	j.tinyBody, j.computeBody, j.convertBody = j.computeTiny, j.compute, j.convert
	return j
}}

// Multiply cuts a product into blocks, and computes them in one parallel pass.
// A page of mapped weights that is gone becomes a panic of its task, which the pool returns as an error.
func Multiply(call crew.Call, p *Product, w *Operand) (err error) {
	j, _ := jobs.Get().(*job)
	j.product, j.w, j.input, j.backwards = *p, w, rowsAt{}, !j.backwards
	x := &j.product.X
	if !x.Empty() && canRead(w.gemm, x) {
		j.input = rowsAt{x.Ptr(0, 0), x.RowBytes()}
	}
	if x.Empty() || j.input != (rowsAt{}) && !j.rowsCollide() {
		err = j.run(call)
	} else {
		err = j.convertAndRun(call)
	}
	j.product, j.w, j.input = Product{}, nil, rowsAt{}
	jobs.Put(j)
	return err
}

// rowsCollide reports whether x is worth copying, just to spread its rows over the cache's sets.
func (j *job) rowsCollide() bool {
	rows := j.product.X.Rows()
	return j.input.stride%collidingBytes == 0 && (rows > copyRows && j.w.Out >= copyOutputs || j.w.takesHalves(rows))
}

func (j *job) run(call crew.Call) error {
	rows := j.product.Y.Rows()
	work := Work(rows, j.w.panels*j.w.Width, j.w.In)
	if j.product.Gated {
		half := j.w.firstHalf()
		j.plan.choose(&half, &problem{rows: rows, threads: call.Threads(), stagesX: j.input == rowsAt{}, gated: true})
		return call.Costing(work).Compute(j.plan.tasks(), j.computeBody)
	}
	if work < threadWork && rows <= j.w.gemm.Rows && j.w.Unpacked.Empty() {
		return call.Compute(1, j.tinyBody)
	}
	j.plan.choose(j.w, &problem{rows: rows, threads: call.Threads(), stagesX: j.input == rowsAt{}})
	return call.Costing(work).Compute(j.plan.tasks(), j.computeBody)
}

// computeTiny is for one tile on so few weights that a plan would be a tenth of its time.
func (j *job) computeTiny(_, worker int) {
	if j.w.IsMapped {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	}
	s := TakeScratch(worker)
	defer s.Release()
	var t task
	t.product, t.w, t.scratch, t.input = &j.product, j.w, s, j.input
	t.loops.span, t.loops.stretch, t.loops.group = j.w.panels, StreamDepth, j.w.panels
	t.block.rows, t.block.panel1 = j.product.Y.Rows(), j.w.panels
	t.run()
}

func (j *job) compute(index, worker int) {
	if j.w.IsMapped {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	}
	s := TakeScratch(worker)
	defer s.Release()
	var t task
	t.product, t.w, t.scratch, t.input = &j.product, j.w, s, j.input
	t.loops, t.block = j.plan.loops, j.plan.block(index)
	switch {
	case j.product.Gated:
		t.runGated()
	case j.backwards && j.w.spillsFromCache(t.block.rows):
		t.runBackwards()
	default:
		t.run()
	}
}

// convertAndRun converts x once for all the tasks that read it. If no buffer
// is free for that, each task converts its own part, which is slower but waits for nobody.
func (j *job) convertAndRun(call crew.Call) error {
	y, x, g := j.product.Y, j.product.X, j.w.gemm
	most := SharedBytes / inputStride(g, x.Cols()) * g.RowUnit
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

func (j *job) rowsToConvert() int { return roundUp(max(1, convertTaskValues/j.w.In), convertTaskRows) }

func (j *job) convert(task, worker int) {
	s, x := TakeScratch(worker), &j.product.X
	defer s.Release()
	first, end := task*j.rowsToConvert(), min((task+1)*j.rowsToConvert(), x.Rows())
	s.packInput(j.w, rowsAt{j.input.at(first/j.w.gemm.RowUnit, 0), j.input.stride}, x.Slice(first, end, 0, x.Cols()))
}
