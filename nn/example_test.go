package nn_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

func ExampleSoftmax() {
	scores := []float32{0, 0, float32(math.Inf(-1))}
	m := tensor.Of(1, 3, scores)
	err := nn.Softmax(m, m, nil)
	fmt.Println(scores, err)
	// Output: [0.5 0.5 0] <nil>
}

func ExampleLayerNorm() {
	values := []float32{1, 3}
	m := tensor.Of(1, 2, values)
	err := nn.LayerNorm(m, m, []float32{2, 2}, []float32{10, 10}, 0, nil)
	fmt.Println(values, err)
	// Output: [8 12] <nil>
}

func ExampleGate() {
	both := tensor.Of(1, 4, []float32{-1, 2, 5, 7}) // as a layer of gate and up writes them
	gate, up := both.Slice(0, 1, 0, 2), both.Slice(0, 1, 2, 4)
	err := nn.Gate(gate, gate, up, linear.ReLU, nil)
	fmt.Println(gate.At(0, 0), gate.At(0, 1), err)
	// Output: 0 14 <nil>
}

func ExampleRoPE() {
	head := []float32{3, 4}
	m := tensor.Of(1, 2, head)
	err := nn.RoPE{HeadSize: 2, Frequencies: []float64{math.Pi / 2}}.Apply(m, m, []int{1})
	fmt.Println(head, err)
	// Output: [-4 3] <nil>
}

func ExampleAttention() {
	q, k, v := tensor.New(tensor.Float32, 2, 1), tensor.New(tensor.Float32, 2, 1), tensor.Of(2, 1, []float32{2, 4})
	y := make([]float32, 2)
	err := nn.Attention{Heads: 1, Causal: true}.Forward(tensor.Of(2, 1, y), q, k, v)
	fmt.Println(y, err)
	// Output: [2 3] <nil>
}

func ExampleCache() {
	cache, err := nn.NewCache(1, 1, tensor.Float16)
	if err != nil {
		log.Fatal(err)
	}
	zero, y := tensor.New(tensor.Float32, 1, 1), tensor.New(tensor.Float32, 1, 1)
	for _, value := range []float32{2, 4} { // one token at a time
		err = errors.Join(cache.Append(zero, tensor.Of(1, 1, []float32{value})), nn.Attention{Heads: 1}.ForwardCached(y, zero, cache))
		fmt.Println(y.At(0, 0), err)
	}
	fmt.Println(cache.Len(), cache.Close())
	// Output:
	// 2 <nil>
	// 3 <nil>
	// 2 <nil>
}
