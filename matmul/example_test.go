package matmul_test

import (
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/tensor"
)

func ExampleMul() {
	a, b := tensor.Of(2, 2, []float32{1, 2, 3, 4}), tensor.Of(2, 2, []float32{5, 6, 7, 8})
	c := make([]float32, 4)
	err := matmul.Mul(tensor.Of(2, 2, c), a, b.T(), nil)
	fmt.Println(c, err)
	// Output: [17 23 39 53] <nil>
}

func ExampleBLAS() {
	blas32.Use(matmul.BLAS{}) // once, at the start of the program

	a := blas32.General{Rows: 1, Cols: 2, Stride: 2, Data: []float32{3, 4}}
	c := blas32.General{Rows: 1, Cols: 1, Stride: 1, Data: []float32{0}}
	blas32.Gemm(blas.NoTrans, blas.Trans, 1, a, a, 0, c)
	fmt.Println(c.Data)
	// Output: [25]
}
