package fallback

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
)

// A misfit is a reason why weights stay plain.
type misfit string

func (m misfit) Error() string { return string(m) }

const (
	errNotBF16 misfit = engine.NotBF16
	errEscapes misfit = "their exponents vary too much to be stored in fewer bits"
)

// plainByRule returns why a layer is plain whatever its values are, or "".
func plainByRule(spec *backend.Spec) string {
	w, set, limits := &spec.Weight, kernelsFor(spec), &tuning.Compact
	weights := float64(w.Rows) * float64(w.Cols)
	operand, ok := layOut(spec, true)
	switch {
	case spec.IsPlain:
		return "Options.PlainPacking asks"
	case !ok:
		return "the kernel " + set.Name() + " has no compact ones"
	case limits.NeedsFastDecoding && spec.RowThreads < set.CompactThreads:
		return fmt.Sprintf("decoding compact ones keeps ahead of memory on %s only from %d threads on", set.Name(), set.CompactThreads)
	case weights*float64(w.Type.Size()) <= float64(limits.CachedBytes) && !spec.Cold:
		return "they fit the cache"
	case weights == 0 || float64(operand.Bytes()+operand.SideBytes()) > limits.BytesPerWeight*weights:
		return "a layer of this shape would not shrink"
	case weights*limits.EscapesPerWeight > math.MaxInt32:
		return "they are too many to index their escapes"
	}
	return ""
}

func mayRound(spec *backend.Spec) bool { return kernelsFor(spec).Arithmetic == arithmetic.BFloat16 }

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
		m, exact := win.BF16(m.Slice(0, 1, 0, min(w.Cols, longest)), mayRound(spec))
		if !exact {
			return errNotBF16.Error(), nil
		}
		var counts engine.Histogram
		counts.Sample(&m)
		more, of := counts.Missed()
		missed, total = missed+more, total+of
	}
	if float64(missed) > tuning.Compact.EscapesPerWeight*float64(total) {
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
		l.stored.Operand, _ = layOut(spec, true)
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
	byPanel, rounds := make([][]uint32, o.Panels()), mayRound(spec)
	mostEscapes := int64(tuning.Compact.EscapesPerWeight * float64(o.Out) * float64(o.In))
	mostTurns := int64(tuning.Compact.EscapedTurns * float64(o.Panels()*o.PanelTurns()))
	var escapes, escapedTurns atomic.Int64
	err := eachWindow(spec, o.Width, func(win *backend.Window, worker, first int, rows view.Matrix) error {
		rows, exact := win.BF16(rows, rounds)
		if !exact {
			return errNotBF16
		}
		s := engine.TakeScratch(worker)
		defer s.Release()
		found, turns := o.Compress(s, first/o.Width, rows)
		byPanel[first/o.Width] = found
		allEscapes := escapes.Add(int64(len(found)))
		allTurns := escapedTurns.Add(int64(turns))
		if allEscapes > mostEscapes || allTurns > mostTurns {
			return errEscapes
		}
		return nil
	})
	if err == nil {
		o.SetEscapes(byPanel)
	}
	return err
}
