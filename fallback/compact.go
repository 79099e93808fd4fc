package fallback

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
)

// Escapes may take up to an eighth of a bit for each weight. A turn that has any takes
// about as long as reading it plain would, so up to half of the turns may.
const weightsPerEscape, turnsPerEscapedTurn = 256, 2

// A misfit is a reason why weights stay plain.
type misfit string

func (m misfit) Error() string { return string(m) }

const (
	errNotBF16 misfit = "they are not all bfloat16 values"
	errEscapes misfit = "their exponents vary too much to be stored in fewer bits"
)

// plainByRule returns why a layer is plain whatever its values are, or "".
func plainByRule(spec *backend.Spec) string {
	w, level := &spec.Weight, levelFor(spec)
	weights := float64(w.Rows) * float64(w.Cols)
	operand, ok := engine.NewOperand(level, view.BFloat16, w.Rows, w.Cols, true)
	switch {
	case spec.Packing == backend.Plain:
		return "Options.PlainPacking asks"
	case ok && spec.Packing == backend.CompactIfItCan && weights > 0:
		return ""
	case !ok || !kernel.For(level).Compacts:
		return "decoding compact ones would not keep ahead of memory on " + level.String()
	case weights*float64(w.Type.Size()) <= engine.CachedBytes && !spec.Cold:
		return "they fit the cache"
	case float64(operand.Bytes()+operand.SideBytes()) > 1.75*weights:
		return "a layer of this shape would not shrink"
	case weights/weightsPerEscape > math.MaxInt32:
		return "they are too many to index their escapes"
	}
	return ""
}

// probe looks at a few rows, and returns why the layer should stay plain, or "".
func probe(spec *backend.Spec) (whyPlain string, err error) {
	const samples, longest = 8, 1 << 12
	w, win, missed, total := &spec.Weight, takeWindow(), 0, 0
	defer putWindow(win)
	for i := range samples {
		row := (2*i + 1) * w.Rows / (2 * samples)
		m, err := win.View(w, row, row+1)
		if err != nil {
			return "", err
		}
		m, exact := win.BF16(m.Slice(0, 1, 0, min(w.Cols, longest)), levelFor(spec) != spec.ISA.Exact())
		if !exact {
			return errNotBF16.Error(), nil
		}
		var counts engine.Histogram
		counts.Sample(&m)
		more, of := counts.Missed()
		missed, total = missed+more, total+of
	}
	if missed*weightsPerEscape > total && spec.Packing != backend.CompactIfItCan {
		return errEscapes.Error(), nil
	}
	return "", nil
}

// tryCompact packs the weights in the compact layout, or returns why they stay plain.
func (l *layer) tryCompact(spec *backend.Spec) (whyPlain string, err error) {
	whyPlain = plainByRule(spec)
	if whyPlain != "" {
		return whyPlain, nil
	}
	whyPlain, err = probe(spec)
	if whyPlain == "" && err == nil {
		l.stored.Operand, _ = engine.NewOperand(levelFor(spec), view.BFloat16, spec.Weight.Rows, spec.Weight.Cols, true)
		err = l.fill(func() error { return l.compress(spec) })
	}
	var reason misfit
	if errors.As(err, &reason) {
		whyPlain, err = reason.Error(), nil
	}
	l.stored.Settled = whyPlain != ""
	return whyPlain, err
}

func (l *layer) compress(spec *backend.Spec) error {
	o := &l.stored.Operand
	byPanel, mayRound := make([][]uint32, o.Panels()), o.Level() != o.Level().Exact()
	mostEscapes, mostTurns := int64(o.Out)*int64(o.In)/weightsPerEscape, int64(o.Panels()*o.PanelTurns()/turnsPerEscapedTurn)
	var escapes, escapedTurns atomic.Int64
	err := eachWindow(spec, o.Width, func(win *backend.Window, worker, first int, rows view.Matrix) error {
		rows, exact := win.BF16(rows, mayRound)
		if !exact {
			return errNotBF16
		}
		s := engine.TakeScratch(worker)
		defer s.Release()
		found, turns := o.Compress(s, first/o.Width, rows)
		byPanel[first/o.Width] = found
		allEscapes := escapes.Add(int64(len(found)))
		allTurns := escapedTurns.Add(int64(turns))
		if (allEscapes > mostEscapes || allTurns > mostTurns) && spec.Packing != backend.CompactIfItCan {
			return errEscapes
		}
		return nil
	})
	if err == nil {
		o.SetEscapes(byPanel)
	}
	return err
}
