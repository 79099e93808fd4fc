package fallback

import (
	"sync"
	"sync/atomic"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
)

var windows = sync.Pool{New: func() any { return new(backend.Window) }}

func takeWindow() *backend.Window {
	win, _ := windows.Get().(*backend.Window)
	return win
}

func putWindow(win *backend.Window) {
	win.Release()
	windows.Put(win)
}

type visitor func(win *backend.Window, worker, first int, rows view.Matrix) error

// eachWindow passes all the weights to visit, in parallel, so many rows at a time. It stops at the first error.
func eachWindow(spec *backend.Spec, height int, visit visitor) error {
	w := &spec.Weight
	taskRows := height * engine.CeilDiv(tuning.PackTaskBytes, max(1, height*w.Cols*w.Type.Size()))
	return eachWindowOfTasks(spec, height, taskRows, visit)
}

// eachWindowOfTasks is eachWindow where each task has so many rows, which it visits in order.
func eachWindowOfTasks(spec *backend.Spec, height, taskRows int, visit visitor) error {
	w := &spec.Weight
	run, tasks := spec.Crew.Compute, 0
	if !w.InMemory() {
		run = spec.Crew.For
	}
	if w.Cols > 0 { // with nothing to pack, a closed pool is an error all the same
		tasks = engine.CeilDiv(w.Rows, taskRows)
	}
	var failure atomic.Pointer[error]
	err := run(tasks, func(task, worker int) {
		win := takeWindow()
		defer putWindow(win)
		for first := task * taskRows; first < min((task+1)*taskRows, w.Rows) && failure.Load() == nil; first += height {
			rows, err := win.View(w, first, min(first+height, w.Rows))
			if err == nil {
				err = visit(win, worker, first, rows)
			}
			if err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	})
	if failed := failure.Load(); failed != nil {
		return *failed
	}
	return err
}

func (l *layer) Overwrite(spec backend.Spec) error {
	if l.stored.HasIntegers() {
		return round(&l.stored.Operand, &spec)
	}
	// Rows that are read must stay in the L2 cache until they are packed.
	height := l.stored.Width
	if parts := spec.Weight.Parts; len(parts) == 1 && spec.Weight.InMemory() {
		height *= engine.CeilDiv(tuning.SpreadOutputs, height)
	}
	return eachWindow(&spec, height, func(_ *backend.Window, worker, first int, rows view.Matrix) error {
		s := engine.TakeScratch(worker)
		defer s.Release()
		l.stored.Pack(s, first, rows)
		return nil
	})
}
