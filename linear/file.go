package linear

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/packmul/packmul/fallback"
	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/internal/threads/gate"
	"github.com/packmul/packmul/prepack"
)

// Save writes the layers' packed weights and biases, whole or not at all. notes may be nil.
// It replaces a file rather than changing it, so processes that have the old one open go on unharmed.
// A layer's options, its activation among them, are not saved. A folded BatchNorm is part of its weights.
func Save(path string, layers map[string]*Layer, notes map[string]string) error {
	stored := map[string]*packed.Stored{}
	for name, l := range layers {
		if err := l.enter(); err != nil {
			return fmt.Errorf("saving layer %q: %w", name, err)
		}
		defer l.calls.Leave()
		s := l.impl.Stored()
		if l.roundedBy == arithmetic.Int16 && s.RoundedBy() != l.roundedBy {
			return fmt.Errorf("%w: layer %q no longer has the integers of its file, so save it from the fallback", ErrUnsupported, name)
		}
		s.Rounded = s.Rounded || l.roundedBy != arithmetic.Float32
		stored[name] = &s
	}
	write := func(w io.Writer) error {
		err := mem.Survive(func() error { return prepack.Write(w, stored, notes) })
		for _, l := range layers {
			if l.file != nil {
				err = cmp.Or(l.file.Check(), err)
			}
		}
		return err
	}
	if err := atomicfile.Write(path, write); err != nil {
		return fmt.Errorf("linear: %w", err)
	}
	return nil
}

type watched = watch.Handle

// File is an open file of packed layers. It is safe for concurrent use.
// If the file is written to in place, the layers that run on its pages return an error that names it from then on.
type File struct {
	watched
	path  string
	file  *prepack.File
	calls gate.Gate
}

var errFileNotMade = errors.New("linear: this File was not made by linear.Open; use linear.Open")

// Open maps a file that [Save] wrote, on any machine and in any earlier release. It reads only the header.
func Open(path string) (*File, error) {
	file, err := prepack.Open(path)
	if err != nil {
		return nil, fmt.Errorf("linear: %s: %w", text.Plain(path), err)
	}
	f := &File{path: path, file: file}
	watch.Add(&f.watched, file.Watched())
	return f, nil
}

func (f *File) isMade() bool { return f != nil && f.file != nil }

// Names returns the layers' names, sorted.
func (f *File) Names() []string {
	if !f.isMade() {
		return nil
	}
	return f.file.Names()
}

// Notes returns the notes that were saved with the layers.
func (f *File) Notes() map[string]string {
	if !f.isMade() {
		return nil
	}
	return f.file.Notes()
}

// Layer verifies a layer's checksum and returns it. It gives the results of a layer that [New]
// makes from the original weights, and stays valid after Close. opts may be nil.
//
// It runs on the file's pages, with no copy, if they are packed as this CPU, backend and opts
// want. Otherwise it is repacked from them, and its [Info] says so.
func (f *File) Layer(name string, opts *Options) (*Layer, error) {
	if !f.isMade() {
		return nil, errFileNotMade
	}
	l, err := f.layer(name, cmp.Or(opts, &Options{}))
	if err != nil {
		return nil, fmt.Errorf("linear: %s: layer %.200q: %w", text.Plain(f.path), name, err)
	}
	return l, nil
}

func (f *File) layer(name string, opts *Options) (*Layer, error) {
	if !f.calls.Enter() {
		return nil, os.ErrClosed
	}
	defer f.calls.Leave()
	if opts.folds() {
		return nil, fmt.Errorf("%w: a BatchNorm is folded in by New, and saved with the layer", ErrUnsupported)
	}
	if !f.file.Has(name) {
		return nil, fmt.Errorf("%w; the nearest is %.200q", fs.ErrNotExist, text.Nearest(name, f.Names()))
	}
	stored, mapping, err := f.file.Take(name, crew.Of(cmp.Or(opts.BatchPool, opts.rowPool())))
	if err != nil {
		return nil, err
	}
	mapped := false
	defer func() {
		if !mapped {
			mapping.Release()
		}
	}()
	by := stored.RoundedBy()
	if by != arithmetic.Float32 && by != opts.arithmetic() {
		const why = "%w: its %v weights were rounded under Options.%s, so it opens only with that option"
		return nil, fmt.Errorf(why, ErrUnsupported, stored.Source, by.Option())
	}
	original := backend.Weights{Parts: []backend.Part{{Rows: stored.Out, Read: stored.ReadRows}}, Rows: stored.Out, Cols: stored.In, Type: stored.Original()}
	open := func(spec backend.Spec) (backend.Layer, error) {
		impl, err := fallback.Open(spec, stored, mapping)
		mapped = err == nil && impl.State().Mapped
		return impl, err
	}
	l, err := build(original, stored.Bias, opts, origin{open, by == arithmetic.Int16})
	changed := f.file.Watched().Check()
	if changed != nil && err == nil {
		l.Close()
	}
	if err := cmp.Or(changed, err); err != nil {
		return nil, err
	}
	l.roundedBy, l.origin = by, "; it was repacked from its file, whose layout is not the one for this CPU, backend and options"
	if mapped {
		l.origin = "; it runs on its file's pages"
		l.file = f.file.Watched()
	}
	return l, nil
}

// Close waits for the calls in flight. The file's pages stay mapped until its last layer is closed or dropped.
func (f *File) Close() error {
	if !f.isMade() {
		return errFileNotMade
	}
	f.calls.Close(f.file.Close)
	return nil
}
