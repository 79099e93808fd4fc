package linear_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func TestABadBatchNormOrSlopeIsRefused(t *testing.T) {
	two, three, nan := []float32{1, 2}, []float32{1, 2, 3}, float32(math.NaN())
	after := func(n linear.BatchNorm) linear.Options { return linear.Options{BatchNorm: &n} }
	for want, opts := range map[string]linear.Options{
		"BatchNorm has 3 means":           after(linear.BatchNorm{Mean: three, Variance: three}),
		"0 variances":                     after(linear.BatchNorm{Mean: two}),
		"3 biases":                        after(linear.BatchNorm{Mean: two, Variance: two, Bias: three}),
		"the Epsilon -1":                  after(linear.BatchNorm{Mean: two, Variance: two, Epsilon: -1}),
		"the variance -1":                 after(linear.BatchNorm{Mean: two, Variance: []float32{1, -1}}),
		"feature 1 of BatchNorm":          after(linear.BatchNorm{Mean: []float32{0, nan}, Variance: two}),
		"but there are 3 features":        {InputBatchNorm: &linear.BatchNorm{Mean: two, Variance: two}},
		"NegativeSlope is NaN":            {Activation: linear.LeakyReLU, NegativeSlope: nan},
		"set, but the activation is relu": {Activation: linear.ReLU, NegativeSlope: 0.1},
	} {
		_, err := linear.New(tensor.New(tensor.Float32, 2, 3), nil, &opts)
		require.ErrorContains(t, err, want)
	}
}

func TestABatchNormIsSavedWithItsLayerAndNeverFoldedTwice(t *testing.T) {
	norm := linear.BatchNorm{Mean: []float32{1, 2}, Variance: []float32{3, 15}, Epsilon: 1}
	opts := linear.Options{BatchNorm: &norm}
	parts := []tensor.Source{tensor.Of(1, 1, []float32{3}), tensor.Of(1, 1, []float32{7}).Convert(tensor.BFloat16)}
	layer, err := linear.NewFrom(parts, nil, &opts)
	require.NoError(t, err)
	defer layer.Close()
	path := filepath.Join(t.TempDir(), "layers")
	require.NoError(t, linear.Save(path, map[string]*linear.Layer{"fc": layer}, nil))

	file, err := linear.Open(path)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Layer("fc", &opts)
	require.ErrorIs(t, err, linear.ErrUnsupported)
	opened, err := file.Layer("fc", nil)
	require.NoError(t, err)
	defer opened.Close()
	y := make([]float32, 2)
	require.NoError(t, opened.Forward(tensor.Of(1, 2, y), tensor.Of(1, 1, []float32{2})))
	require.Equal(t, []float32{2.5, 3}, y)
}

func TestALayerWithNoInputsOrOutputsTakesABatchNorm(t *testing.T) {
	one := &linear.BatchNorm{Mean: []float32{-4}, Variance: []float32{3}, Epsilon: 1}
	opts := linear.Options{BatchNorm: one, InputBatchNorm: &linear.BatchNorm{}}
	layer, err := linear.New(tensor.New(tensor.Float32, 1, 0), nil, &opts)
	require.NoError(t, err)
	y := tensor.New(tensor.Float32, 1, 1)
	require.NoError(t, layer.Forward(y, tensor.New(tensor.Float32, 1, 0)))
	require.Equal(t, []float32{2}, tensor.Data[float32](y))
	_, err = linear.New(tensor.New(tensor.Float32, 0, 1), nil, &linear.Options{InputBatchNorm: one})
	require.NoError(t, err)
}
