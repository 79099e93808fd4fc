// Genllama writes a GGUF of TinyLlama-1.1B's shape, with Gaussian bfloat16 values in F16, for benchmarks.
package main

import (
	"log"
	"os"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/testing/checkpoint"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: genllama FILE (it writes 2.2 GB)")
	}
	if err := atomicfile.Write(os.Args[1], checkpoint.Llama(checkpoint.TinyLlama).Write); err != nil {
		log.Fatal(err)
	}
}
