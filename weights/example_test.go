package weights_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/packmul/packmul/weights"
)

func ExampleOpen() {
	file, err := weights.Open("../testdata/golden.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	_, err = file.Matrix("no.such.weight")
	fmt.Println(len(file.Names()) > 0, errors.Is(err, weights.ErrNotFound), file.Close())
	// Output: true true <nil>
}
