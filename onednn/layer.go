//go:build acl && !noacl

package onednn

import (
	"sync"

	"github.com/packmul/packmul/cgo"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/dnnl"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
)

type layer struct {
	shape      dnnl.Shape // of the primitive that it was packed for
	impls      implementations
	faults     faults
	store      packed.Store
	formats    sync.Map // from each packed.Format to a *dnnl.Matmul that describes it
	source     view.DType
	bias       []float32
	activation rows.Activation
	routines   rows.Routines // for conversions and activations
}

func (l *layer) State() backend.State {
	bytes, packs := l.store.Usage()
	state := backend.State{PackedBytes: bytes, Packs: packs, Input: l.shape.Input}
	state.Kernel, state.Note = l.impls.describe()
	return state
}

func (l *layer) Close() { l.store.Close() }

// A job is one call. Jobs are reused, task included, so that a call allocates nothing.
type job struct {
	*layer
	backend.Call
	task   func(*crew.Thread) error
	seat   *seat
	matmul *dnnl.Matmul
}

var jobs = sync.Pool{New: func() any {
	j := new(job)
	j.task = j.run
	return j
}}

func (l *layer) Forward(call backend.Call) error {
	j, _ := jobs.Get().(*job)
	j.layer, j.Call = l, call
	err := call.Crew.Lend(j.task)
	*j = job{task: j.task}
	jobs.Put(j)
	return err
}

func (j *job) run(t *crew.Thread) error {
	j.seat = seatOf(t)
	n, k := j.shape.N, j.shape.K
	for row, most := 0, dnnl.MaxRows(n, k); row < j.Y.Rows(); row += most {
		end := min(row+most, j.Y.Rows())
		if err := j.multiply(j.Y.Slice(row, end, 0, j.Y.Cols()), j.X.Slice(row, end, 0, k)); err != nil {
			return err
		}
	}
	return nil
}

// multiply runs one primitive. ACL takes no bias, so the last pass adds it. If there
// is no such pass, y starts as the bias and a sum post-op adds to it.
func (j *job) multiply(y, x view.Matrix) (err error) {
	s, shape := j.seat, j.shape
	canSum := y.Rows() > 1 || !j.faults.loneSum
	inPlace := y.Contiguous(view.Float32) && y.Aligned() && (canSum || !j.Accumulate) && !j.Gated
	operands := dnnl.Operands{KeepY: j.Accumulate && inPlace}
	finish := pass{routines: j.routines, dst: y, finishes: true, activation: j.activation, accumulate: j.Accumulate && !inPlace}
	finish.gated = j.Gated
	needsFinish := !inPlace || j.activation != rows.None
	switch {
	case j.SkipBias:
	case needsFinish || !canSum:
		finish.bias = j.bias
	default:
		operands.Bias = j.bias
	}
	shape.M, shape.Sum = y.Rows(), operands.KeepY || operands.Bias != nil
	j.matmul, err = s.matmul(shape)
	if err != nil {
		return err
	}
	j.impls.record(j.matmul.Impl, shape.M)
	weights, err := j.store.Acquire(j.matmul.Format, j)
	if err != nil {
		return err
	}
	defer j.store.Release(weights)

	if !x.Contiguous(shape.Input) || !x.Aligned() {
		dense := denseIn(&s.x, shape.Input, shape.M, shape.K)
		s.run(pass{routines: j.routines, dst: dense, src: x})
		x = dense
	}
	sums := y
	if !inPlace {
		sums = denseIn(&s.y, view.Float32, shape.M, shape.N)
	}
	operands.Y, operands.X, operands.Weights = sums.Ptr(0, 0), x.Ptr(0, 0), weights.Data
	operands.Scratch = s.pad.Room(j.matmul.ScratchBytes)
	if err := cgo.Run(j.matmul, s.team, &operands); err != nil {
		return err
	}
	finish.src = sums
	if needsFinish || finish.bias != nil {
		s.run(finish)
	}
	return nil
}

// denseIn returns a contiguous matrix in the buffer.
func denseIn(buffer *mem.Buffer, dtype view.DType, rows, cols int) view.Matrix {
	return view.Dense(dtype, rows, cols, cols, buffer.Room(rows*cols*dtype.Size()))
}

// Repack writes the format that the job's primitive needs.
func (j *job) Repack(dst, src *packed.Weights) error {
	j.formats.Store(dst.Format, j.matmul)
	return cgo.Reorder(j.seat.team, j.matmul.Layout, dst.Data, j.describe(src.Format).Layout, src.Data)
}
