// Asmgen writes the assembly of internal/engine/kernel, and the Go tables that list it.
//
// Every routine has a fixed plan for its registers, and avo knows neither
// Arm nor VDPBF16PS, so the generator prints text.
package main

import (
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
)

func main() {
	dir := flag.String("out", ".", "the folder of package kernel")
	flag.Parse()
	for name, content := range generate() {
		if err := os.WriteFile(filepath.Join(*dir, name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the files by name.
func generate() map[string][]byte {
	files := map[string][]byte{}
	add := func(name, arch string, write func(*file)) {
		f := newFile()
		write(f)
		source, err := format.Source(f.goSource())
		if err != nil {
			log.Fatalf("%s: %v", name, err)
		}
		files[fmt.Sprintf("%s_gen_%s.go", name, arch)] = source
		files[fmt.Sprintf("%s_gen_%s.s", name, arch)] = f.assembly()
	}
	add("avx2", "amd64", func(f *file) {
		x := avx2(f)
		writeArithmetic(f, x, x.target, weightsF32, weightsBF16, weightsF16)
		writeMovers(f, x, x.target)
		writeMultiplyLimit(f, x, x.target)
		writeReadLimits(f, x, x.target, x86Readings)
	})
	add("avx512", "amd64", func(f *file) {
		x := avx512(f)
		writeArithmetic(f, x, x.target, weightsF32, weightsBF16, weightsF16, weightsDot)
		writeMultiplyLimit(f, x, x.target)
	})
	add("neon", "arm64", func(f *file) {
		n := newNEON(f)
		writeArithmetic(f, n, n.target, weightsF32, weightsBF16, weightsF16, weightsDot)
		writeMovers(f, n, n.target)
		writeMultiplyLimit(f, n, n.target)
		writeReadLimits(f, n, n.target, neonReadings)
	})
	return files
}
