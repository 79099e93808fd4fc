package tensor

import (
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/mat"
)

// OfGeneral views a gonum float32 matrix, without a copy.
func OfGeneral(g blas32.General) Matrix { return Strided(g.Rows, g.Cols, g.Stride, 1, g.Data) }

// FromMat returns a float32 copy of a gonum matrix.
func FromMat(a mat.Matrix) Matrix {
	rows, cols := a.Dims()
	m := New(Float32, rows, cols)
	data := Data[float32](m)
	for i := range data {
		data[i] = float32(a.At(i/cols, i%cols))
	}
	return m
}

// ToMat returns a float64 copy of m. gonum has no matrix with only one zero
// dimension, so an empty or bad view gives the empty matrix.
func (m Matrix) ToMat() *mat.Dense {
	v := m.view()
	if v.Err() != nil || v.Empty() {
		return &mat.Dense{}
	}
	dense := mat.NewDense(v.Rows(), v.Cols(), nil)
	dense.Apply(func(i, j int, _ float64) float64 { return float64(v.At(i, j)) }, dense)
	return dense
}
