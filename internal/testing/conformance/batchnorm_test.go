package conformance

import (
	"cmp"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func (r source) batchNorm(features int) *linear.BatchNorm {
	return &linear.BatchNorm{
		Mean:     vector(features, r.uniform),
		Variance: vector(features, func() float32 { return 1.25 + r.uniform() }),
		Weight:   pick(r, nil, vector(features, r.uniform)),
		Bias:     pick(r, nil, vector(features, r.uniform)),
		Epsilon:  pick(r, 0, 0.1),
	}
}

func applyBatchNorm(n *linear.BatchNorm, row []float64) {
	if n == nil {
		return
	}
	for j := range row {
		row[j] = (row[j] - float64(n.Mean[j])) / math.Sqrt(float64(n.Variance[j])+cmp.Or(n.Epsilon, 1e-5))
		if n.Weight != nil {
			row[j] *= float64(n.Weight[j])
		}
		if n.Bias != nil {
			row[j] += float64(n.Bias[j])
		}
	}
}

func TestFoldedBatchNormsGiveTheResultsOfSeparateOnes(t *testing.T) {
	forSubjectsThat(t, subject.isPlain, func(t *testing.T, s subject) {
		tolerance := map[arithmetic.Arithmetic]float64{
			arithmetic.Float32: 1e-5, arithmetic.Int16: 5e-3, arithmetic.BFloat16: 0.2,
		}[s.math]
		for seed := range scaled(60, 12) {
			r := seeded(seed)
			out, in := 1+r.IntN(70), 1+r.IntN(70)
			w, bias, x := r.anywhere(out, in), pick(r, nil, vector(out, r.uniform)), r.uniformMatrix(1+r.IntN(9), in)
			fill(w, r.uniform)
			opts := linear.Options{Activation: linear.Activation(r.IntN(activations))}
			if seed%3 != 0 {
				opts.BatchNorm = r.batchNorm(out)
			}
			if seed%3 != 1 {
				opts.InputBatchNorm = r.batchNorm(in)
			}
			given, y := bitsOf(w), tensor.New(tensor.Float32, x.Rows(), out)
			require.NoError(t, s.newLayer(t, w, bias, opts).Forward(y, x))
			require.Equal(t, given, bitsOf(w))
			for i, row := range rowsOf(x) {
				applyBatchNorm(opts.InputBatchNorm, row)
				sums := affineRow(w, bias, row)
				applyBatchNorm(opts.BatchNorm, sums)
				for j, sum := range sums {
					require.InDelta(t, activate(opts.Activation, sum), y.At(i, j), tolerance, "seed %d", seed)
				}
			}
		}
	})
}

func affineRow(w tensor.Matrix, bias []float32, x []float64) []float64 {
	sums := make([]float64, w.Rows())
	for j, weights := range rowsOf(w) {
		if bias != nil {
			sums[j] = float64(bias[j])
		}
		for k, weight := range weights {
			sums[j] += weight * x[k]
		}
	}
	return sums
}
