package matmul

import (
	"fmt"
	"sync"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
)

// columnUnit is a multiple of every tile's width.
const columnUnit = 64

// A job is one product. Jobs are reused, bodies included, so that a call allocates nothing.
type job struct {
	product engine.Product
	b       view.Matrix
	set     *kernel.Set
	w       engine.Operand

	taskRows, taskCols    int
	slab                  view.Matrix // the part of bᵀ that is being packed
	inPlaceBody, packBody func(task, worker int)
}

var jobs = sync.Pool{New: func() any {
	j := new(job)
	j.inPlaceBody, j.packBody = j.multiplyInPlace, j.pack
	return j
}}

// multiply computes a product that has been checked.
func multiply(on *pool.Pool, p *engine.Product, b view.Matrix) error {
	level, err := backend.Level()
	if err != nil || p.Y.Empty() {
		return err
	}
	if on == nil {
		on = pool.Default()
	}
	call, err := crew.Of(on).Begin()
	if err != nil {
		return err
	}
	defer call.End()
	j, _ := jobs.Get().(*job)
	j.product, j.b, j.set = *p, b, kernel.Float32(level)
	err = j.run(call)
	j.product, j.b, j.slab, j.w = engine.Product{}, view.Matrix{}, view.Matrix{}, engine.Operand{}
	jobs.Put(j)
	return err
}

func (j *job) run(call crew.Call) error {
	p, chains := &j.product, j.set.Chains
	if chains && j.isBetterTransposed() {
		p.Y, p.X, j.b = p.Y.T(), j.b.T(), p.X.T()
	}
	if chains && j.readsInPlace() {
		return j.runInPlace(call)
	}
	if err := engine.CheckSize(j.b.DType(), j.b.Cols(), j.b.Rows()); err != nil {
		return fmt.Errorf("%w: %w", backend.ErrUnsupported, err)
	}
	// Each block of rows would pack b for itself, so from the second on it is better packed for all.
	if slabCols := tuning.SharedBytes / max(1, j.b.Rows()*j.b.DType().Size()); p.Y.Rows() > tuning.BlockRows && slabCols >= tuning.SpreadOutputs {
		if shared := engine.TryTakeShared(); shared != nil {
			defer shared.Release()
			return j.runInSlabs(call, shared, slabCols&^(columnUnit-1))
		}
	}
	j.w, _ = engine.NewOperand(j.set, j.b.DType(), j.b.Cols(), j.b.Rows(), 1, false)
	j.w.Unpacked = j.b.T()
	return engine.Multiply(call, p, &j.w)
}

// isBetterTransposed reports whether to compute cᵀ = bᵀ·aᵀ, which has the same bits. Tiles are wide, and store rows.
func (j *job) isBetterTransposed() bool {
	c, transposed := &j.product.Y, j.product.Y.T()
	if c.Cols() <= kernel.TransposingRows {
		return c.Rows() > c.Cols()
	}
	return c.Rows() > tuning.StreamedRows && !c.HasDenseRows(c.DType()) && transposed.HasDenseRows(c.DType())
}

func (j *job) readsInPlace() bool {
	b, columns, rows := &j.b, j.b.T(), j.product.Y.Rows()
	switch {
	case b.Empty():
		return false
	case b.HasDenseRows(b.DType()):
		return rows <= tuning.StreamedRows || j.isSmall()
	}
	return rows <= kernel.TransposingRows && columns.HasDenseRows(view.Float32)
}

func (j *job) isSmall() bool {
	return float64(j.b.Rows())*float64(j.b.Cols()) <= float64(tuning.SmallBytes/j.b.DType().Size())
}

func (j *job) runInPlace(call crew.Call) error {
	rows, cols := j.product.Y.Rows(), j.product.Y.Cols()
	work := engine.Work(rows, cols, j.b.Rows())
	wanted := engine.WantedTasks(work, call.Threads())
	j.taskRows, j.taskCols = rows, cols
	switch {
	case rows > tuning.StreamedRows:
		j.taskRows = engine.CeilDiv(rows, wanted)
	case j.b.HasDenseRows(j.b.DType()):
		wanted = min(wanted, call.Threads()*max(1, cols/tuning.StreamedOutputs/call.Threads()))
		fallthrough
	default:
		j.taskCols = engine.CeilDiv(cols, wanted*columnUnit) * columnUnit
	}
	return call.Costing(work).Compute(engine.CeilDiv(rows, j.taskRows)*engine.CeilDiv(cols, j.taskCols), j.inPlaceBody)
}

func (j *job) multiplyInPlace(task, worker int) {
	s, block := engine.TakeScratch(worker), j.product
	defer s.Release()
	across := engine.CeilDiv(j.b.Cols(), j.taskCols)
	row, col := task/across*j.taskRows, task%across*j.taskCols
	rowEnd, colEnd := min(row+j.taskRows, block.Y.Rows()), min(col+j.taskCols, j.b.Cols())
	block.Y, block.X = block.Y.Slice(row, rowEnd, col, colEnd), block.X.Slice(row, rowEnd, 0, j.b.Rows())
	b := j.b.Slice(0, j.b.Rows(), col, colEnd)
	s.MultiplyInPlace(j.set, &block, &b)
}

// runInSlabs packs so many columns of b at a time, and multiplies by them as a layer does.
func (j *job) runInSlabs(call crew.Call, shared *engine.Shared, most int) error {
	depth, cols, slab := j.b.Rows(), j.b.Cols(), j.product
	width := engine.CeilDiv(cols, engine.CeilDiv(cols, most)*columnUnit) * columnUnit
	j.taskCols = engine.CeilDiv(tuning.CopyTaskValues, max(1, depth)*tuning.SpreadOutputs) * tuning.SpreadOutputs
	for col := 0; col < cols; col += width {
		end := min(col+width, cols)
		j.slab, slab.Y = j.b.Slice(0, depth, col, end).T(), j.product.Y.Slice(0, j.product.Y.Rows(), col, end)
		j.w, _ = engine.NewOperand(j.set, j.b.DType(), end-col, depth, 1, false)
		j.w.Data = shared.Room(j.w.Bytes())
		if err := call.Compute(engine.CeilDiv(end-col, j.taskCols), j.packBody); err != nil {
			return err
		}
		if err := engine.Multiply(call, &slab, &j.w); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) pack(task, worker int) {
	s, first := engine.TakeScratch(worker), task*j.taskCols
	defer s.Release()
	j.w.Pack(s, first, j.slab.Slice(first, min(first+j.taskCols, j.slab.Rows()), 0, j.slab.Cols()))
}
