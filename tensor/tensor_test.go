package tensor_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/mat"

	"github.com/packmul/packmul/tensor"
)

func TestViewsShareMemory(t *testing.T) {
	data := []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	m := tensor.Of(3, 4, data)
	block := m.Slice(1, 3, 1, 4).T()
	data[6] = 60

	assert.Equal(t, []float32{5, 9, 60, 10, 7, 11}, tensor.Data[float32](block.Convert(tensor.Float32)))
	row, col := block.Strides()
	assert.Equal(t, [4]int{3, 2, 1, 4}, [4]int{block.Rows(), block.Cols(), row, col})
	assert.Same(t, &data[4], &tensor.Data[float32](m.Slice(1, 3, 0, 4))[0])
	assert.Equal(t, []float32{5, 60}, tensor.Data[float32](m.Slice(1, 2, 1, 3)))
	assert.Nil(t, tensor.Data[float32](block))
	assert.Nil(t, tensor.Data[float32](m.T()))
	assert.Nil(t, tensor.Data[tensor.BF16](m))
	assert.Empty(t, tensor.Data[float32](m.Slice(3, 3, 4, 4)))
	assert.Panics(t, func() { m.At(0, 4) })
}

func TestBadViewsStayBadWithoutPanicking(t *testing.T) {
	data := make([]float32, 6)
	for name, m := range map[string]tensor.Matrix{
		"short":           tensor.Of(2, 4, data),
		"negative size":   tensor.Of(-1, 4, data),
		"negative stride": tensor.Strided(2, 2, -2, 1, data),
		"overflow":        tensor.Strided(3, 3, math.MaxInt, math.MaxInt, data),
		"slice outside":   tensor.Of(2, 3, data).Slice(0, 3, 0, 1),
		"too large":       tensor.New(tensor.Float32, math.MaxInt32, math.MaxInt32),
		"unknown type":    tensor.New(9, 1, 1),
	} {
		for _, derived := range []tensor.Matrix{m, m.T(), m.Slice(0, 1, 0, 1), m.Convert(tensor.Float32)} {
			assert.Nil(t, tensor.Data[float32](derived), name)
			assert.True(t, derived.ToMat().IsEmpty(), name)
		}
	}
}

func TestConvertRoundsToNearestEven(t *testing.T) {
	inf := float32(math.Inf(1))
	m := tensor.Of(1, 9, []float32{1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 65519, 65520, 0x1p-25, 0x3p-25, -math.MaxFloat32})
	back := func(dtype tensor.DType) []float32 {
		return tensor.Data[float32](m.Convert(dtype).Convert(tensor.Float32))
	}
	assert.Equal(t, []float32{1, 1 + 0x1p-6, 1, 1, 65536, 65536, 0x1p-25, 0x3p-25, -inf}, back(tensor.BFloat16))
	assert.Equal(t, []float32{1 + 0x1p-8, 1 + 0x3p-8, 1, 1 + 0x1p-9, 65504, inf, 0, 0x1p-23, -inf}, back(tensor.Float16))
}

func TestGonum(t *testing.T) {
	general := blas32.General{Rows: 2, Cols: 2, Stride: 3, Data: []float32{1, 2, 0, 3, 4}}
	m := tensor.OfGeneral(general)
	general.Data[3] = 30
	want := mat.NewDense(2, 2, []float64{1, 2, 30, 4})
	require.True(t, mat.Equal(want, m.ToMat()))
	assert.Equal(t, []float32{1, 30, 2, 4}, tensor.Data[float32](tensor.FromMat(want.T())))
}
