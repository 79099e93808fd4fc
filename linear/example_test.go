package linear_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func Example() {
	weight := tensor.Of(2, 3, []float32{1, 2, 3, 4, 5, 6}) // [out, in]
	layer, err := linear.New(weight, []float32{10, 20}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer layer.Close()

	y := make([]float32, 2)
	err = layer.Forward(tensor.Of(1, 2, y), tensor.Of(1, 3, []float32{1, 0, -1}))
	fmt.Println(y, err)
	// Output: [8 18] <nil>
}

// A residual connection and an activation, fused into a layer of 16-bit weights.
func ExampleLayer_ForwardWith() {
	weight := tensor.Of(2, 2, []float32{1, 1, -1, -1}).Convert(tensor.BFloat16)
	layer, err := linear.New(weight, nil, &linear.Options{Activation: linear.ReLU})
	if err != nil {
		log.Fatal(err)
	}
	defer layer.Close()

	y := []float32{0.5, 0.5}
	err = layer.ForwardWith(tensor.Of(1, 2, y), tensor.Of(1, 2, []float32{1, 2}), linear.Call{Accumulate: true})
	fmt.Println(y, err)
	// Output: [3.5 0] <nil>
}

func ExampleSave() {
	path := filepath.Join(os.TempDir(), fmt.Sprint("layers-", os.Getpid()))
	packed, _ := linear.New(tensor.Of(1, 2, []float32{3, 4}), nil, nil)
	fmt.Println(linear.Save(path, map[string]*linear.Layer{"fc": packed}, nil))

	// Later, or in another process:
	file, _ := linear.Open(path)
	layer, _ := file.Layer("fc", nil)
	row := make([]float32, 2)
	fmt.Println(errors.Join(layer.Row(row, 0), layer.Close(), file.Close(), os.Remove(path)), row)
	// Output:
	// <nil>
	// <nil> [3 4]
}
