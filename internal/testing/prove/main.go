// Prove runs a layer on oneDNN and checks its numbers. scripts/build-acl.sh ends with it.
package main

import (
	"flag"
	"fmt"
	"log"
	"strings"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

func main() {
	log.SetFlags(0)
	needsACL := flag.Bool("acl", true, "fail unless ACL takes the layer")
	flag.Parse()
	dtypes := []tensor.DType{tensor.Float32, tensor.BFloat16}
	if *needsACL {
		dtypes = dtypes[:1] // ACL has no kernel for mixed types
	}
	for _, dtype := range dtypes {
		if err := prove(dtype, *needsACL); err != nil {
			log.Fatal(err)
		}
	}
}

func prove(dtype tensor.DType, needsACL bool) error {
	const out, in = 240, 1605 // several blocks of k and a part of one, where oneDNN has had faults
	w, bias := integers(out, in), tensor.Data[float32](integers(1, out))
	layer, err := linear.New(w.Convert(dtype), bias, &linear.Options{Backend: linear.OneDNN})
	if err != nil {
		return err
	}
	defer layer.Close()
	if info := layer.Info(); needsACL && !strings.Contains(info.Kernel, "acl") {
		return fmt.Errorf("ACL does not take the layer: %s", info.Reason)
	}
	for _, rows := range []int{1, 7, 128} {
		x, y := integers(rows, in), tensor.New(tensor.Float32, rows, out)
		if err := layer.Forward(y, x); err != nil {
			return err
		}
		for at, got := range tensor.Data[float32](y) {
			want, weights := bias[at%out], tensor.Data[float32](w)[at%out*in:]
			for k, value := range tensor.Data[float32](x)[at/out*in:][:in] {
				want += value * weights[k]
			}
			if got != want {
				return fmt.Errorf("wrong result with %d rows: output %d is %v, not %v (%s)", rows, at, got, want, layer.Info().Reason)
			}
		}
	}
	fmt.Printf("The numbers are right, with %v weights.\nkernel: %s\n%s\n", dtype, layer.Info().Kernel, layer.Info().Reason)
	return nil
}

// integers are small, so that every order of summing them is exact.
func integers(rows, cols int) tensor.Matrix {
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32((i*i+rows)%11 - 5)
	}
	return tensor.Of(rows, cols, values)
}
