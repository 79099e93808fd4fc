// Package linear computes the linear layer of a neural network,
//
//	y = x·Wᵀ + b
//
// on CPUs. [New] packs the weights once, into the order that the kernel reads,
// and [Layer.Forward] may then be called from any number of goroutines.
//
// W, x and y are each float32, bfloat16 or float16, with any strides. Products
// and sums are float32, and y is rounded once. On the fallback's assembly
// kernels, a row of y has the same bits whatever the batch around it and the
// number of threads. docs/api.md lists every promise.
package linear

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/packmul/packmul/fallback"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/tensor"
)

// Errors for [errors.Is]. The messages that wrap them carry the sizes. A call
// that returns one of these has not written to y.
var (
	// ErrShape means that sizes do not match, or that a view is bad.
	ErrShape = backend.ErrShape
	// ErrOverlap means that y shares elements with x or with itself.
	ErrOverlap = backend.ErrOverlap
	// ErrUnsupported means that this build or machine cannot do what was asked.
	ErrUnsupported = backend.ErrUnsupported
	// ErrClosed means that the layer has been closed.
	ErrClosed = backend.ErrClosed
)

var errNotMade = errors.New("linear: this Layer was not made by linear.New; use linear.New")

// Layer holds packed weights. It is safe for concurrent use.
type Layer struct {
	in, out            int
	backend            Backend
	reason, origin     string
	roundedBy          arithmetic.Arithmetic // before the layer was saved
	impl               backend.Layer
	file               *watch.File // whose pages it runs on, or nil
	rowCrew, batchCrew *crew.Crew
	calls              gate.Gate
}

// New picks the backend, once, and packs weight, which is [out, in] as in
// PyTorch. For weights that are stored [in, out], pass weight.T().
// It keeps neither weight nor bias. bias and opts may be nil.
func New(weight tensor.Matrix, bias []float32, opts *Options) (*Layer, error) {
	return NewFrom([]tensor.Source{weight}, bias, opts)
}

// NewFrom is New for weights that are several matrices, one below the other, or that
// are still in a checkpoint. So Q, K and V can be one layer, whose y holds them side by side.
// The fallback packs them a few rows at a time, with no copy of the whole.
func NewFrom(weights []tensor.Source, bias []float32, opts *Options) (*Layer, error) {
	w, err := join(weights)
	if err != nil {
		return nil, err
	}
	if err := checkBias(&w, bias); err != nil {
		return nil, err
	}
	if opts.folds() {
		w, bias, err = fold(&w, bias, opts.InputBatchNorm, opts.BatchNorm)
		if err != nil {
			return nil, err
		}
	}
	return build(w, bias, opts, origin{newFallback: fallback.New})
}

// An origin is where a layer's weights come from.
type origin struct {
	newFallback func(backend.Spec) (backend.Layer, error) // makes the layer, unless oneDNN takes it
	isInt16     bool                                      // whether they have been rounded to integers already
}

func build(w backend.Weights, bias []float32, opts *Options, from origin) (*Layer, error) {
	if opts == nil {
		opts = &Options{}
	}
	if err := opts.check(); err != nil {
		return nil, err
	}
	level, err := backend.Level()
	if err != nil {
		return nil, err
	}
	rowPool := opts.rowPool()
	l := &Layer{in: w.Cols, out: w.Rows, rowCrew: crew.Of(rowPool), batchCrew: crew.Of(cmp.Or(opts.BatchPool, rowPool))}
	if l.rowCrew == nil || l.batchCrew == nil {
		return nil, crew.ErrNotMade
	}
	spec := backend.Spec{
		Weight: w, Bias: bias, Activation: opts.activation(), Arithmetic: opts.arithmetic(),
		IsPlain: opts.PlainPacking, Cold: opts.Cold, ISA: level, Crew: l.batchCrew,
		RowThreads: rowPool.Options().Threads,
	}
	if err := l.choose(opts.Backend, spec, from); err != nil {
		return nil, err
	}
	return l, nil
}

// Forward computes
//
//	y = act(x·Wᵀ + b)
//
// where x is [M, in] and y is [M, out], for any M. What y held before never shows.
func (l *Layer) Forward(y, x tensor.Matrix) error { return l.forward(&y, &x, Call{}) }

// ForwardWith is Forward with the changes that call asks for.
func (l *Layer) ForwardWith(y, x tensor.Matrix, call Call) error { return l.forward(&y, &x, call) }

func (l *Layer) forward(yMatrix, xMatrix *tensor.Matrix, call Call) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Leave()
	y, x := (*view.Matrix)(yMatrix), (*view.Matrix)(xMatrix)
	if err := l.checkCall(y, x, call); err != nil || y.Empty() {
		return err
	}
	workers := l.batchCrew
	if call.Pool != nil {
		workers = crew.Of(call.Pool)
	} else if y.Rows() == 1 {
		workers = l.rowCrew
	}
	err := l.impl.Forward(backend.Call{
		Y: *y, X: *x, Crew: workers, Accumulate: call.Accumulate, SkipBias: call.SkipBias, Gated: call.Gated,
	})
	return l.afterReading(err)
}

// afterReading returns the error of work that has read the weights. If their file has changed, that is the error.
func (l *Layer) afterReading(err error) error {
	switch {
	case l.file == nil:
		return err
	case err == nil:
		err = l.file.CheckUnlessDelegated()
	default:
		err = cmp.Or(l.file.Check(), fmt.Errorf("%s: %w", text.Plain(l.file.Name()), err))
	}
	if err != nil {
		return fmt.Errorf("linear: %w", err)
	}
	return nil
}

func (l *Layer) isMade() bool { return l != nil && l.impl != nil }

// enter admits a call. Unless there is an error, the caller must leave l.calls.
func (l *Layer) enter() error {
	if !l.isMade() {
		return errNotMade
	}
	if !l.calls.Enter() {
		return ErrClosed
	}
	return nil
}

// Row copies row i of the weights into dst, which has In values, so that a tied embedding
// table is held once. They are exact, unless BF16Math or Int16Math has rounded them, or a BatchNorm is folded in.
func (l *Layer) Row(dst []float32, i int) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Leave()
	if i < 0 || i >= l.out || len(dst) != l.in {
		return fmt.Errorf("%w: the %d×%d weight has no row %d of %d values", ErrShape, l.out, l.in, i, len(dst))
	}
	return l.afterReading(l.impl.ReadRows(view.Matrix(tensor.Of(1, l.in, dst)), i))
}

// ReadRows is Row for as many rows as dst has, from row first on. dst may have any type and strides.
func (l *Layer) ReadRows(dst tensor.Matrix, first int) error {
	if err := l.enter(); err != nil {
		return err
	}
	defer l.calls.Leave()
	rows := (*view.Matrix)(&dst)
	if err := backend.CheckView("dst", rows); err != nil {
		return err
	}
	if first < 0 || first > l.out-rows.Rows() || rows.Cols() != l.in {
		return fmt.Errorf("%w: the %d×%d weight has no %d rows of %d values from row %d on",
			ErrShape, l.out, l.in, rows.Rows(), rows.Cols(), first)
	}
	if rows.RepeatsElements() {
		return fmt.Errorf("%w: dst holds an element more than once", ErrOverlap)
	}
	return l.afterReading(l.impl.ReadRows(*rows, first))
}

// In returns the width of x.
func (l *Layer) In() int { return l.in }

// Out returns the width of y.
func (l *Layer) Out() int { return l.out }

// Info says how the layer is computed, and why.
func (l *Layer) Info() Info {
	if !l.isMade() {
		return Info{Reason: errNotMade.Error()}
	}
	state := l.impl.State()
	return Info{
		Backend: l.backend, Kernel: state.Kernel, Reason: l.reason + state.Note + l.origin,
		PackedBytes: state.PackedBytes, Packs: state.Packs, Compact: state.Compact, Mapped: state.Mapped,
		Input: tensor.DType(state.Input), Int16: state.Int16,
	}
}

// Close waits for the calls in flight and frees the packed weights. Later calls
// get [ErrClosed], and closing again does nothing. The pools stay open. A layer
// that is dropped without Close is freed after a garbage collection.
func (l *Layer) Close() error {
	if !l.isMade() {
		return errNotMade
	}
	l.calls.Close(l.impl.Close)
	return nil
}
