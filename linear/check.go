package linear

import (
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

const transposeHint = "; if the weights are stored [in, out], pass weight.T()"

func hintIf(transposed bool) string {
	if transposed {
		return transposeHint
	}
	return ""
}

// join checks the parts of a layer's weights.
func join(parts []tensor.Source) (w backend.Weights, err error) {
	if len(parts) == 0 || slices.Contains(parts, nil) {
		return w, fmt.Errorf("%w: a layer needs one or more weights, none of them nil", ErrShape)
	}
	w.Cols, w.Type = parts[0].Cols(), view.DType(parts[0].DType())
	for i, source := range parts {
		part := backend.Part{Rows: source.Rows()}
		if m, ok := source.(tensor.Matrix); ok {
			part.Matrix = view.Matrix(m)
			if part.Matrix.Err() != nil {
				return w, backend.CheckView("weight", &part.Matrix)
			}
		} else {
			part.Read = func(dst view.Matrix, first int) error { return source.ReadRows(tensor.Matrix(dst), first) }
		}
		switch {
		case part.Rows < 0 || part.Rows > math.MaxInt-w.Rows || source.Cols() < 0 || source.DType() > tensor.Float16:
			return w, fmt.Errorf("%w: weight %d is %d×%d %v", ErrShape, i, part.Rows, source.Cols(), source.DType())
		case source.Cols() != w.Cols:
			return w, fmt.Errorf("%w: weight %d takes %d inputs, but the first takes %d", ErrShape, i, source.Cols(), w.Cols)
		case view.DType(source.DType()) != w.Type:
			w.Type = view.Float32
		}
		w.Parts, w.Rows = append(w.Parts, part), w.Rows+part.Rows
	}
	return w, nil
}

func checkBias(w *backend.Weights, bias []float32) error {
	if len(bias) != 0 && len(bias) != w.Rows {
		return fmt.Errorf("%w: bias has %d values, but the %d×%d weight has %d outputs%s",
			ErrShape, len(bias), w.Rows, w.Cols, w.Rows, hintIf(len(bias) == w.Cols))
	}
	return nil
}

// checkCall is the only check of a call: the backends trust it.
func (l *Layer) checkCall(y, x *view.Matrix, call Call) error {
	out := l.out
	if call.Gated {
		out /= 2
	}
	switch {
	case call.Gated && call.Accumulate:
		return fmt.Errorf("%w: a call cannot be both Gated and Accumulate", ErrUnsupported)
	case call.Gated && l.out%2 != 0:
		return fmt.Errorf("%w: a Gated call needs two halves, but the weight has %d outputs", ErrShape, l.out)
	case x.Err() != nil:
		return backend.CheckView("x", x)
	case y.Err() != nil:
		return backend.CheckView("y", y)
	case x.Cols() != l.in:
		return fmt.Errorf("%w: x is %d×%d, but the %d×%d weight takes %d columns%s",
			ErrShape, x.Rows(), x.Cols(), l.out, l.in, l.in, hintIf(x.Cols() == l.out))
	case y.Rows() != x.Rows() || y.Cols() != out:
		return fmt.Errorf("%w: y is %d×%d, but x is %d×%d, so y must be %d×%d",
			ErrShape, y.Rows(), y.Cols(), x.Rows(), x.Cols(), x.Rows(), out)
	case y.RepeatsElements():
		return backend.CheckOutput("y", y)
	}
	return backend.CheckApart("y", y, "x", x)
}
