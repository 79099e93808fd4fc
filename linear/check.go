package linear

import (
	"fmt"

	"github.com/packmul/packmul/internal/memory/view"
)

const transposeHint = "; if the weights are stored [in, out], pass weight.T()"

func hintIf(transposed bool) string {
	if transposed {
		return transposeHint
	}
	return ""
}

func checkWeights(w *view.Matrix, bias []float32) error {
	if err := w.Err(); err != nil {
		return fmt.Errorf("%w: weight is a bad view: %w", ErrShape, err)
	}
	if len(bias) != 0 && len(bias) != w.Rows() {
		return fmt.Errorf("%w: bias has %d values, but the %d×%d weight has %d outputs%s",
			ErrShape, len(bias), w.Rows(), w.Cols(), w.Rows(), hintIf(len(bias) == w.Cols()))
	}
	return nil
}

// checkCall is the only check of a call: the backends trust it.
func (l *Layer) checkCall(y, x *view.Matrix) error {
	switch {
	case x.Err() != nil:
		return fmt.Errorf("%w: x is a bad view: %w", ErrShape, x.Err())
	case y.Err() != nil:
		return fmt.Errorf("%w: y is a bad view: %w", ErrShape, y.Err())
	case x.Cols() != l.in:
		return fmt.Errorf("%w: x is %d×%d, but the %d×%d weight takes %d columns%s",
			ErrShape, x.Rows(), x.Cols(), l.out, l.in, l.in, hintIf(x.Cols() == l.out))
	case y.Rows() != x.Rows() || y.Cols() != l.out:
		return fmt.Errorf("%w: y is %d×%d, but x is %d×%d, so y must be %d×%d",
			ErrShape, y.Rows(), y.Cols(), x.Rows(), x.Cols(), x.Rows(), l.out)
	case y.RepeatsElements():
		rowStride, colStride := y.Strides()
		return fmt.Errorf("%w: y is %d×%d with strides (%d, %d), so it shares elements with itself",
			ErrOverlap, y.Rows(), y.Cols(), rowStride, colStride)
	case view.Overlaps(y, x):
		return fmt.Errorf("%w: y (%d×%d) shares elements with x (%d×%d)", ErrOverlap, y.Rows(), y.Cols(), x.Rows(), x.Cols())
	}
	return nil
}
