// Asmgen writes the assembly of the packages in internal/engine, and the Go tables that list it.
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
	dir := flag.String("out", ".", "the folder internal/engine")
	flag.Parse()
	for name, content := range generate() {
		path := filepath.Join(*dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// An instructionSet writes every routine that each one has.
type instructionSet interface {
	tiler
	rowUnit
	loopUnit
	finish(activation func(vectorUnit))
	multiplyOnly()
}

// generate returns the files by their path.
func generate() map[string][]byte {
	files := map[string][]byte{}
	add := func(pkg, name, arch string, write func(*file)) {
		f := &file{pkg: pkg, constantBytes: map[string]int{"amd64": 32, "arm64": 16}[arch]}
		write(f)
		source, err := format.Source(f.goSource())
		if err != nil {
			log.Fatalf("%s: %v", name, err)
		}
		path := fmt.Sprintf("%s/%s_gen_%s", pkg, name, arch)
		files[path+".go"], files[path+".s"] = source, f.assembly()
	}
	for _, set := range []struct {
		name, arch string
		on         func(*file) instructionSet
	}{
		{"avx2", "amd64", func(f *file) instructionSet { return avx2(f) }},
		{"avx512", "amd64", func(f *file) instructionSet { return avx512(f) }},
		{"neon", "arm64", func(f *file) instructionSet { return newNEON(f) }},
	} {
		add("kernel", set.name, set.arch, func(f *file) { writeKernels(f, set.on(f)) })
		add("rows", set.name, set.arch, func(f *file) { writeRowRoutines(f, set.on(f)) })
		add("probe", set.name, set.arch, func(f *file) { writeProbes(f, set.on(f)) })
	}
	add("kernel", "amx", "amd64", func(f *file) { writeGemms(f, newAMX(f)) })
	for _, set := range []struct {
		name   string
		on     func(*file) x86
		form   int16Form
		rounds bool // whether it has the routines that the other forms of its width share
	}{
		{"avx2", avx2, multiplyThenAdd, true},
		{"avxvnni", avx2, dotProduct, false},
		{"avx512vnni", avx512, dotProduct, true},
		{"winograd", avx512, winograd, false},
	} {
		add("kernel", "int16_"+set.name, "amd64", func(f *file) {
			x86Int16{set.on(f), set.name, set.form}.writeKernels()
			if set.rounds {
				set.on(f).writeInt16Rounding()
			}
		})
	}
	add("kernel", "int16_smmla", "arm64", func(f *file) { newNEON(f).writeInt16Kernels() })
	for _, set := range []struct {
		name, arch string
		on         func(*file) nibbleUnit
	}{
		{"avx2", "amd64", func(f *file) nibbleUnit { return x86Nibbles{x86: avx2(f)} }},
		{"avx512", "amd64", func(f *file) nibbleUnit { return x86Nibbles{x86: avx512(f)} }},
		{"avx512vnni", "amd64", func(f *file) nibbleUnit { return x86Nibbles{x86: avx512(f), hasVNNI: true} }},
		{"neondot", "arm64", func(f *file) nibbleUnit { return newNEON(f) }},
	} {
		add("nibble", set.name, set.arch, func(f *file) { writeNibbleKernels(f, set.name, set.on(f)) })
	}
	return files
}
