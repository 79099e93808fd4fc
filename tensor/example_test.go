package tensor_test

import (
	"fmt"

	"github.com/packmul/packmul/tensor"
)

func ExampleMatrix_Slice() {
	m := tensor.Of(2, 3, []float32{1, 2, 3, 4, 5, 6})
	block := m.Slice(0, 2, 1, 3).T() // a view: nothing is copied
	fmt.Println(tensor.Data[float32](block.Convert(tensor.Float32)))
	// Output: [2 5 3 6]
}
