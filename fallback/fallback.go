// Package fallback is the pure-Go backend: it chooses a layout for a layer's weights,
// packs them, and runs the engine on them. It serves package linear, which programs use instead.
package fallback

import (
	"fmt"
	"runtime"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/prepack"
)

// A layer has one copy of its weights, which serves every call.
type layer struct {
	stored     packed.Stored // its Bias is padded to whole panels
	store      packed.Store
	activation rows.Activation
	state      backend.State // but for what the store says
	extraBytes int64         // of escapes
}

// kernelsFor returns those that multiply a layer.
func kernelsFor(spec *backend.Spec) *kernel.Set {
	set, _ := kernel.For(spec.Arithmetic, spec.ISA) // complete reports any refusal
	return set
}

// layOut reports false if compact weights cannot be had.
func layOut(spec *backend.Spec, compact bool) (engine.Operand, bool) {
	w, dtype := &spec.Weight, spec.Weight.Type
	if compact {
		dtype = view.BFloat16
	}
	return engine.NewOperand(kernelsFor(spec), dtype, w.Rows, w.Cols, spec.RowThreads, compact)
}

// New packs a layer for the fallback's kernels.
func New(spec backend.Spec) (backend.Layer, error) {
	w := &spec.Weight
	if err := engine.CheckSize(w.Type, w.Rows, w.Cols); err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrUnsupported, err)
	}
	if spec.Arithmetic == arithmetic.Int16 {
		return newInt16(spec)
	}
	l := &layer{}
	whyPlain, err := l.tryCompact(&spec)
	if err == nil && whyPlain != "" {
		l.stored.Operand, _ = layOut(&spec, false)
		err = l.fill(func() error { return l.Overwrite(spec) })
	}
	if err != nil {
		return nil, err
	}
	l.stored.Source = w.Type
	l.stored.Rounded = l.stored.Set().Arithmetic.Weights(w.Type) != w.Type && w.Rows > 0 && w.Cols > 0
	l.complete(&spec, whyPlain)
	return l, nil
}

// Open makes a layer of stored weights. It runs on them where they lie, and then owns the mapping, if they are as New
// would pack them here.
func Open(spec backend.Spec, stored *packed.Stored, mapping packed.Mapping) (backend.Layer, error) {
	if stored.HasIntegers() { // they are never read as floats
		spec.Weight.Type = stored.Source
	}
	l, err := adopt(spec, stored, mapping)
	if l == nil && err == nil && stored.HasIntegers() {
		l, err = repackInt16(&spec, &stored.Operand)
	}
	switch {
	case err != nil:
		return nil, err
	case l == nil:
		return New(spec)
	}
	return l, nil
}

// adopt returns nil if the weights must be repacked.
func adopt(spec backend.Spec, stored *packed.Stored, mapping packed.Mapping) (*layer, error) {
	if own, _ := layOut(&spec, stored.IsCompact()); own.Width < stored.Width {
		spec.RowThreads = 1 // sharing a file's pages counts for more than narrow panels
	}
	whyPlain := plainByRule(&spec)
	switch {
	case whyPlain != "" || stored.IsCompact():
	case stored.Settled:
		whyPlain = "they did not suit the compact layout when they were packed"
	case tuning.Compact.NeedsFastDecoding && kernelsFor(&spec).CompactThreads > 1:
		whyPlain = "they were packed for fewer threads, and sharing the file's pages counts for more"
	case spec.Arithmetic == arithmetic.Int16:
		return nil, nil
	default:
		var err error
		whyPlain, err = probe(&spec)
		if err != nil || whyPlain == "" {
			return nil, err
		}
	}
	operand, _ := layOut(&spec, whyPlain == "")
	if !operand.Adopt(&stored.Operand) {
		return nil, nil
	}
	l := &layer{stored: *stored}
	l.stored.Operand, l.state.Mapped = operand, true
	l.store = prepack.Borrow(packed.Weights{Format: l.format(), Data: operand.Data}, mapping)
	l.complete(&spec, whyPlain)
	return l, nil
}

func (l *layer) format() packed.Format {
	return packed.Format{ID: l.stored.Set().Name(), Bytes: l.stored.Bytes() + l.stored.SideBytes()}
}

// fill gives the operand its memory, and has pack write it.
func (l *layer) fill(pack func() error) (err error) {
	l.store, err = prepack.New(l.format(), func(w *packed.Weights) error {
		l.stored.Data = w.Data
		if l.stored.SideBytes() > 0 {
			l.stored.Side = w.Data.Add(l.stored.Bytes())
		}
		return pack()
	})
	return err
}

func (l *layer) complete(spec *backend.Spec, whyPlain string) {
	o := &l.stored
	l.activation, o.Bias, o.Cold = spec.Activation, nil, spec.Cold
	if len(spec.Bias) > 0 {
		o.Bias = make([]float32, o.Panels()*o.Width)
		copy(o.Bias, spec.Bias)
	}
	l.extraBytes = 4 * int64(len(o.Escapes))
	l.state.Kernel, l.state.Compact, l.state.Note = o.Set().Name(), o.IsCompact(), "; the weights are plain, as "+whyPlain
	l.state.Input = o.Set().Arithmetic.Input()
	if o.IsCompact() {
		bits := 8 * float64(int64(l.format().Bytes)+l.extraBytes) / float64(o.Out) / float64(o.In)
		l.state.Note = fmt.Sprintf("; the weights are compact, in %.2f bits each, as all are bfloat16 values and too large for the cache", bits)
	}
	l.state.Int16 = o.HasIntegers()
	if l.state.Int16 {
		l.state.Note += "; it multiplies 16-bit integers, as Options." + spec.Arithmetic.Option() + " allows"
	}
	l.state.Note += spec.Note
	if _, refusal := kernel.For(spec.Arithmetic, spec.ISA); refusal != nil {
		l.state.Note += fmt.Sprintf("; %v is not used, as %v", spec.ISA, refusal)
	}
}

func (l *layer) Forward(call backend.Call) error {
	threads, err := call.Crew.Begin()
	if err != nil {
		return err
	}
	defer threads.End()
	p := engine.Product{Y: call.Y, X: call.X, Activation: l.activation, Accumulate: call.Accumulate, Gated: call.Gated}
	if !call.SkipBias {
		p.Bias = l.stored.Bias
	}
	err = engine.Multiply(threads, &p, &l.stored.Operand)
	runtime.KeepAlive(l) // its store owns the weights
	return err
}

func (l *layer) ReadRows(dst view.Matrix, first int) error {
	defer runtime.KeepAlive(l)
	return l.stored.ReadRows(dst, first)
}

func (l *layer) Stored() packed.Stored {
	stored := l.stored
	stored.Bias = stored.Bias[:min(len(stored.Bias), stored.Out)]
	return stored
}

func (l *layer) State() backend.State {
	state := l.state
	state.PackedBytes, state.Packs = l.store.Usage()
	if state.PackedBytes > 0 {
		state.PackedBytes += l.extraBytes
	}
	return state
}

func (l *layer) Close() {
	l.store.Close()
	l.stored = packed.Stored{}
}
