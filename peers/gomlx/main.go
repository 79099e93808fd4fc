// Gomlx is gomlx/compute's FusedDense as a peer of packmul bench. docs/benchmarks.md gives the protocol.
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
)

type peer struct {
	backend      compute.Backend
	n, k, copies int
	weights      map[compute.DenseLayout][]float32
	x            compute.Buffer
	programs     []compute.Executable // one for each copy of the weights
	next         int
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func read(name string, count int) []float32 {
	values := make([]float32, count)
	must(binary.Decode(must(os.ReadFile(name)), binary.NativeEndian, values))
	return values
}

func (p *peer) load() {
	w, transposed := read("w", p.n*p.k), make([]float32, p.n*p.k)
	for i, v := range w {
		transposed[i%p.k*p.n+i/p.k] = v
	}
	p.weights = map[compute.DenseLayout][]float32{compute.DenseLayoutOutputsInput: w, compute.DenseLayoutInputOutputs: transposed}
}

// compile makes the weights a constant, which leaves the library free to keep them packed.
func (p *peer) compile(m int, layout compute.DenseLayout) (programs []compute.Executable) {
	dims := []int{p.n, p.k}
	if layout == compute.DenseLayoutInputOutputs {
		dims = []int{p.k, p.n}
	}
	for range p.copies {
		builder := p.backend.Builder("dense")
		f := builder.Main()
		x := must(f.Parameter("x", shapes.Make(dtypes.Float32, m, p.k), nil))
		y := must(f.FusedDense(x, must(f.Constant(p.weights[layout], dims...)), nil, compute.DenseConfig{WeightLayout: layout}))
		check(f.Return([]compute.Value{y}, nil))
		programs = append(programs, must(builder.Compile()))
	}
	return programs
}

// prepare keeps the faster of the two layouts.
func (p *peer) prepare(m int) {
	p.x = must(p.backend.BufferFromFlatData(0, read("x", m*p.k), shapes.Make(dtypes.Float32, m, p.k)))
	discard, shortest := p.programs, time.Duration(0)
	var best []compute.Executable
	for layout := range p.weights {
		p.programs = p.compile(m, layout)
		p.time(p.copies)
		if took := min(p.time(1), p.time(1)); best == nil || took < shortest {
			best, p.programs, shortest = p.programs, best, took
		}
		discard = append(discard, p.programs...)
	}
	for _, program := range discard {
		program.Finalize()
	}
	p.programs = best

	y, result := make([]float32, m*p.n), p.call()
	check(errors.Join(result.ToFlatData(y), result.Finalize()))
	check(os.WriteFile("y", must(binary.Append(nil, binary.NativeEndian, y)), 0o600))
}

func (p *peer) call() compute.Buffer {
	p.next = (p.next + 1) % p.copies
	return must(p.programs[p.next].Execute([]compute.Buffer{p.x}, []bool{false}, 0))[0]
}

func (p *peer) time(calls int) time.Duration {
	start := time.Now()
	for range calls {
		check(p.call().Finalize())
	}
	return time.Since(start)
}

func main() {
	check(os.Chdir(os.Getenv("PACKMUL_PEER_DIR")))
	replies := os.Stdout
	os.Stdout = nil // the library prints its settings there
	p := &peer{backend: must(gobackend.New("parallelism=" + os.Getenv("OMP_NUM_THREADS")))}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var count int
		var took time.Duration
		if _, err := fmt.Sscanf(lines.Text(), "load %d %d %d", &p.n, &p.k, &p.copies); err == nil {
			p.load()
		} else if _, err := fmt.Sscanf(lines.Text(), "prepare %d", &count); err == nil {
			p.prepare(count)
		} else {
			must(fmt.Sscanf(lines.Text(), "time %d", &count))
			took = p.time(count)
		}
		fmt.Fprintln(replies, took.Seconds())
	}
}
