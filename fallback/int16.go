package fallback

import (
	"cmp"
	"errors"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// newInt16 packs a layer as integers. If they cannot hold its weights, it stays in float32.
func newInt16(spec backend.Spec) (backend.Layer, error) {
	gains, err := gainsOf(&spec)
	if err != nil {
		return nil, err
	}
	l, err := packIntegers(&spec, gains, func(o *engine.Operand) error { return round(o, &spec) })
	if errors.Is(err, engine.ErrOutOfRange) {
		spec.StayInFloat32(err.Error())
		return New(spec)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func gainsOf(spec *backend.Spec) ([]float32, error) {
	const height = 16 // rows that are read at a time
	o, _ := layOut(spec, false)
	bandRows := arithmetic.BandRows(o.Out)
	bands := make([][]float32, engine.CeilDiv(o.Out, bandRows))
	err := eachWindowOfTasks(spec, height, bandRows,
		func(_ *backend.Window, worker, first int, rows view.Matrix) error {
			band := &bands[first/bandRows]
			if *band == nil {
				*band = make([]float32, engine.CeilDiv(o.In, kernel.UnitDepth)*kernel.UnitDepth)
			}
			s := engine.TakeScratch(worker)
			defer s.Release()
			o.AddSquares(s, *band, rows)
			return nil
		})
	if err != nil {
		return nil, err
	}
	return arithmetic.Gains(bands, o.In), nil
}

func round(o *engine.Operand, spec *backend.Spec) error {
	inverses := make([]float32, len(o.Gains()))
	copy(inverses, arithmetic.Inverses(o.Gains()[:o.In]))
	// Rounding takes long enough that a small layer's threads had better share a huge page.
	taskBytes := min(tuning.PackTaskBytes, o.Bytes()/spec.Crew.Threads())
	taskRows := o.Width * max(1, taskBytes/(o.Streams*o.PanelStride))
	return eachWindowOfTasks(spec, o.Width, taskRows,
		func(_ *backend.Window, worker, first int, rows view.Matrix) error {
			s := engine.TakeScratch(worker)
			defer s.Release()
			return o.PackRounded(s, first/o.Width, rows, inverses)
		})
}

// repackInt16 rounds nothing again, so the layer has the results of the one that was stored.
func repackInt16(spec *backend.Spec, stored *engine.Operand) (*layer, error) {
	gains := make([]float32, stored.In)
	err := mem.Survive(func() error {
		copy(gains, stored.Gains())
		return nil
	})
	if err != nil {
		return nil, err
	}
	return packIntegers(spec, gains, func(o *engine.Operand) error {
		errs := make([]error, o.Panels())
		err := spec.Crew.Compute(o.Panels(), func(panel, worker int) {
			s := engine.TakeScratch(worker)
			defer s.Release()
			errs[panel] = mem.Survive(func() error { return o.Repack(s, panel, stored) })
		})
		return cmp.Or(err, cmp.Or(errs...))
	})
}

// packIntegers has pack write the compact layout if that may pay, and otherwise the plain one.
func packIntegers(spec *backend.Spec, gains []float32, pack func(*engine.Operand) error) (*layer, error) {
	l := &layer{}
	fill := func(compact bool) error {
		l.stored.Operand, _ = layOut(spec, compact)
		return l.fill(func() error {
			copy(l.stored.Gains(), gains)
			return pack(&l.stored.Operand)
		})
	}
	whyPlain := plainByRule(spec)
	err := fill(whyPlain == "")
	if errors.Is(err, engine.ErrNotCompact) {
		whyPlain, l.stored.Settled = err.Error(), true
		err = fill(false)
	}
	if err != nil {
		return nil, err
	}
	l.stored.Source, l.stored.Rounded = spec.Weight.Type, true
	l.complete(spec, whyPlain)
	return l, nil
}
