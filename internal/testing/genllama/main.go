// Genllama writes a GGUF of TinyLlama-1.1B's shape, with Gaussian bfloat16 values in F16, for benchmarks.
package main

import (
	"flag"
	"log"

	"github.com/packmul/packmul/internal/files/atomicfile"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/tensor"
)

func main() {
	log.SetFlags(0)
	asBF16, shape := flag.Bool("bf16", false, "store the same values in BF16"), checkpoint.TinyLlama
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: genllama [-bf16] FILE (it writes 2.2 GB)")
	}
	if *asBF16 {
		shape.Type = tensor.BFloat16
	}
	if err := atomicfile.Write(flag.Arg(0), checkpoint.Llama(shape).Write); err != nil {
		log.Fatal(err)
	}
}
