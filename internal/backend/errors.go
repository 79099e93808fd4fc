package backend

import (
	"errors"
	"fmt"
	"strings"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/view"
)

// The errors that package linear exports, and that every operator returns.
var (
	ErrShape       = errors.New("linear: wrong shape")
	ErrOverlap     = errors.New("linear: overlapping memory")
	ErrUnsupported = errors.New("linear: unsupported")
	ErrClosed      = errors.New("linear: layer is closed")
)

// CheckView refuses a bad view.
func CheckView(name string, m *view.Matrix) error {
	if err := m.Err(); err != nil {
		return fmt.Errorf("%w: %s is a bad view: %w", ErrShape, name, err)
	}
	return nil
}

// Named is an operand, with its name for errors. Those get a copy of
// the name, or else the compiler would move every operand to the heap.
type Named struct {
	Name string
	*view.Matrix
}

// As names an operand.
func As(name string, m *view.Matrix) Named { return Named{name, m} }

// CheckOperands refuses the first bad view.
func CheckOperands(operands ...Named) error {
	for _, m := range operands {
		if m.Err() != nil {
			return CheckView(strings.Clone(m.Name), m.Matrix)
		}
	}
	return nil
}

// CheckOverlaps refuses an output that shares elements with itself, or with any of the inputs.
func CheckOverlaps(y Named, inputs ...Named) error {
	if y.RepeatsElements() {
		return CheckOutput(strings.Clone(y.Name), y.Matrix)
	}
	for _, x := range inputs {
		if view.Overlaps(y.Matrix, x.Matrix) {
			return CheckApart(strings.Clone(y.Name), y.Matrix, strings.Clone(x.Name), x.Matrix)
		}
	}
	return nil
}

// CheckOutput refuses an output that shares elements with itself.
func CheckOutput(name string, y *view.Matrix) error {
	if !y.RepeatsElements() {
		return nil
	}
	rowStride, colStride := y.Strides()
	return fmt.Errorf("%w: %s is %d×%d with strides (%d, %d), so it shares elements with itself",
		ErrOverlap, name, y.Rows(), y.Cols(), rowStride, colStride)
}

// CheckApart refuses an output that shares elements with an input.
func CheckApart(yName string, y *view.Matrix, xName string, x *view.Matrix) error {
	if !view.Overlaps(y, x) {
		return nil
	}
	return fmt.Errorf("%w: %s (%d×%d) shares elements with %s (%d×%d)", ErrOverlap, yName, y.Rows(), y.Cols(), xName, x.Rows(), x.Cols())
}

// Level returns the instruction set that PACKMUL_ISA allows.
func Level() (isa.Level, error) {
	level, err := isa.Selected()
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return level, nil
}
