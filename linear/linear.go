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

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Errors for [errors.Is]. The messages that wrap them carry the sizes. A call
// that returns one of these has not written to y.
var (
	// ErrShape means that sizes do not match, or that a view is bad.
	ErrShape = errors.New("linear: wrong shape")
	// ErrOverlap means that y shares elements with x or with itself.
	ErrOverlap = errors.New("linear: overlapping memory")
	// ErrUnsupported means that this build or machine cannot do what was asked.
	ErrUnsupported = backend.ErrUnsupported
	// ErrClosed means that the layer has been closed.
	ErrClosed = errors.New("linear: layer is closed")
)

var errNotMade = errors.New("linear: this Layer was not made by linear.New; use linear.New")

// Layer holds packed weights. It is safe for concurrent use.
type Layer struct {
	in, out            int
	backend            Backend
	reason             string
	impl               backend.Layer
	rowCrew, batchCrew *crew.Crew
	calls              gate.Gate
}

// New picks the backend, once, and packs weight, which is [out, in] as in
// PyTorch. For weights that are stored [in, out], pass weight.T().
// It keeps neither weight nor bias. bias and opts may be nil.
func New(weight tensor.Matrix, bias []float32, opts *Options) (*Layer, error) {
	if opts == nil {
		opts = &Options{}
	}
	w := view.Matrix(weight)
	if err := checkWeights(&w, bias); err != nil {
		return nil, err
	}
	if opts.Activation > SiLU {
		return nil, fmt.Errorf("%w: unknown %v", ErrUnsupported, opts.Activation)
	}
	isa, err := kernel.Selected()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	rowPool := opts.Pool
	if rowPool == nil {
		rowPool = pool.Default()
	}
	l := &Layer{in: w.Cols(), out: w.Rows(), rowCrew: crew.Of(rowPool), batchCrew: crew.Of(cmp.Or(opts.BatchPool, rowPool))}
	if l.rowCrew == nil || l.batchCrew == nil {
		return nil, crew.ErrNotMade
	}
	err = l.choose(opts.Backend, backend.Spec{
		Weight: w, Bias: bias, Activation: kernel.Activation(opts.Activation), BF16Math: opts.BF16Math,
		ISA: isa, Crew: l.batchCrew,
	})
	if err != nil {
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
	if !l.isMade() {
		return errNotMade
	}
	if !l.calls.Enter() {
		return ErrClosed
	}
	defer l.calls.Leave()
	y, x := (*view.Matrix)(yMatrix), (*view.Matrix)(xMatrix)
	if err := l.checkCall(y, x); err != nil || y.Empty() {
		return err
	}
	workers := l.batchCrew
	if call.Pool != nil {
		workers = crew.Of(call.Pool)
	} else if y.Rows() == 1 {
		workers = l.rowCrew
	}
	return l.impl.Forward(backend.Call{Y: *y, X: *x, Crew: workers, Accumulate: call.Accumulate, SkipBias: call.SkipBias})
}

func (l *Layer) isMade() bool { return l != nil && l.impl != nil }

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
	return Info{Backend: l.backend, Kernel: state.Kernel, Reason: l.reason + state.Note, PackedBytes: state.PackedBytes, Packs: state.Packs}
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
