package linear

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

// BatchNorm is PyTorch's BatchNorm1d in evaluation mode:
//
//	y = (x − Mean) / √(Variance + Epsilon) · Weight + Bias
//
// Each slice has a value for each feature. [New] keeps none of them.
type BatchNorm struct {
	Mean, Variance []float32 // running_mean and running_var
	Weight, Bias   []float32 // nil: ones, and zeros
	Epsilon        float64   // 0 means 1e-5, as in PyTorch
}

const defaultEpsilon = 1e-5

// An affine maps one feature to scale·x + shift.
type affine struct{ scale, shift float64 }

// affines returns what the norm does to each feature. A nil norm changes nothing.
func (n *BatchNorm) affines(option string, features int) ([]affine, error) {
	if n == nil {
		return slices.Repeat([]affine{{scale: 1}}, features), nil
	}
	fits := func(values []float32) bool { return values == nil || len(values) == features }
	if len(n.Mean) != features || len(n.Variance) != features || !fits(n.Weight) || !fits(n.Bias) {
		const why = "%w: %s has %d means, %d variances, %d weights and %d biases, but there are %d features"
		return nil, fmt.Errorf(why, ErrShape, option, len(n.Mean), len(n.Variance), len(n.Weight), len(n.Bias),
			features)
	}
	epsilon := cmp.Or(n.Epsilon, defaultEpsilon)
	if epsilon < 0 || !isFinite(epsilon) {
		return nil, fmt.Errorf("%w: %s has the Epsilon %v", ErrUnsupported, option, epsilon)
	}
	all := make([]affine, features)
	for i := range all {
		weight, bias := valueOr(n.Weight, i, 1), valueOr(n.Bias, i, 0)
		mean, variance := float64(n.Mean[i]), float64(n.Variance[i])
		if variance < 0 || !isFinite(mean+variance+weight+bias) {
			const why = "%w: feature %d of %s has the mean %g, the variance %g, the weight %g and the bias %g"
			return nil, fmt.Errorf(why, ErrUnsupported, i, option, mean, variance, weight, bias)
		}
		scale := weight / math.Sqrt(variance+epsilon)
		all[i] = affine{scale, math.FMA(-mean, scale, bias)}
	}
	return all, nil
}

func valueOr(values []float32, i int, absent float64) float64 {
	if len(values) == 0 {
		return absent
	}
	return float64(values[i])
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

// fold returns the weights and the bias of one layer that does the work of the norms too. It computes in float64,
// with explicit FMAs, so each value is rounded once and is the same on every CPU.
func fold(w *backend.Weights, bias []float32, before, after *BatchNorm) (none backend.Weights, _ []float32, err error) {
	folded := tensor.New(tensor.Float32, w.Rows, w.Cols)
	if err := backend.CheckView("weight", (*view.Matrix)(&folded)); err != nil {
		return none, nil, err
	}
	inputs, err := before.affines("InputBatchNorm", w.Cols)
	if err != nil {
		return none, nil, err
	}
	outputs, err := after.affines("BatchNorm", w.Rows)
	if err != nil {
		return none, nil, err
	}
	if err := readInto(folded, w); err != nil {
		return none, nil, err
	}
	foldedBias := make([]float32, w.Rows)
	for i, output := range outputs {
		row, sum := tensor.Data[float32](folded)[i*w.Cols:][:w.Cols], valueOr(bias, i, 0)
		for k, input := range inputs {
			if input.shift != 0 { // an infinite weight must not make the bias NaN
				sum = math.FMA(float64(row[k]), input.shift, sum)
			}
			row[k] = float32(float64(row[k]) * input.scale * output.scale)
		}
		foldedBias[i] = float32(math.FMA(sum, output.scale, output.shift))
	}
	return backend.WeightsOf(view.Matrix(folded)), foldedBias, nil
}

func readInto(dst tensor.Matrix, w *backend.Weights) error {
	all, err := new(backend.Window).View(w, 0, w.Rows)
	if err != nil || w.Rows == 0 {
		return err
	}
	return tensor.Matrix(all).ReadRows(dst, 0)
}
