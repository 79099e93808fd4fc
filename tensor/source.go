package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/view"
)

// Source is a matrix that is read a few rows at a time, so that it need never be in
// memory whole. A [Matrix] is one, and so is a tensor in a checkpoint.
type Source interface {
	Rows() int
	Cols() int
	DType() DType
	// ReadRows fills dst, which is as wide as the source and of any type, with the
	// rows from first on. It may be called from several goroutines at once.
	ReadRows(dst Matrix, first int) error
}

// ReadRows copies dst.Rows() rows of m into dst, from row first on, rounding to nearest even. They must not overlap.
func (m Matrix) ReadRows(dst Matrix, first int) error {
	src := m.Slice(first, first+dst.Rows(), 0, m.Cols())
	switch err := cmp.Or(src.view().Err(), dst.view().Err()); {
	case err != nil:
		return fmt.Errorf("tensor: ReadRows on a bad view: %w", err)
	case dst.Cols() != m.Cols():
		return fmt.Errorf("tensor: ReadRows from %d columns into %d", m.Cols(), dst.Cols())
	case dst.view().RepeatsElements() || view.Overlaps(dst.view(), src.view()):
		return errors.New("tensor: ReadRows into a matrix that shares elements with itself or with the source")
	}
	convert(dst, src)
	return nil
}

var workspaces = sync.Pool{New: func() any { return new(rows.Workspace) }}

func convert(dst, src Matrix) {
	space, _ := workspaces.Get().(*rows.Workspace)
	rows.Native().Copy(space, view.Matrix(dst), view.Matrix(src))
	space.Release()
	workspaces.Put(space)
}
