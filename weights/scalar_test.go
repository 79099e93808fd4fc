package weights_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/tensor"
)

func TestScalarsKeepTheirValues(t *testing.T) {
	file := openBytes(t, checkpoint.Safetensors(0, weight,
		checkpoint.Tensor{Name: "single", Type: "F32", Shape: []int{}, Data: checkpoint.Encode(float32(-1.5))},
		checkpoint.Tensor{Name: "double", Type: "F64", Shape: []int{1}, Data: checkpoint.Encode(0.1)},
		checkpoint.Tensor{Name: "count", Type: "I64", Shape: []int{}, Data: checkpoint.Encode(int64(1<<40 + 1))},
		checkpoint.Tensor{Name: "small", Type: "I32", Shape: []int{}, Data: checkpoint.Encode(int32(-7))},
		checkpoint.Tensor{Name: "flag", Type: "BOOL", Shape: []int{}, Data: []byte{1}},
		checkpoint.Of("half", tensor.Of(1, 1, []float32{2.5}).Convert(tensor.BFloat16)),
	))
	for name, want := range map[string]float64{"single": -1.5, "double": 0.1, "count": 1<<40 + 1, "small": -7,
		"half": 2.5} {
		got, err := file.Scalar(name)
		require.NoError(t, err)
		require.InDelta(t, want, got, 0, name)
	}
	for name, want := range map[string]string{"fc.weight": "not a scalar", "flag": "BOOL",
		"singel": `nearest is "single"`} {
		_, err := file.Scalar(name)
		require.ErrorContains(t, err, want)
	}
	_, err := file.Vector("single")
	require.ErrorContains(t, err, "Scalar reads it")
	require.NoError(t, file.Close())
	_, err = file.Scalar("count")
	require.ErrorIs(t, err, os.ErrClosed)
}
