package kernel

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// ISA is the routines for one instruction set.
type ISA struct {
	Name string
	*arithmetic
	*movers
	multiplier *multiplier
	readers    []Reader
	bf16Layout layout
	withoutDot *ISA // set if this one adds a bfloat16 dot product to another

	// LoneRowPrefetches is whether a tile of one row gains by prefetching its own weights.
	LoneRowPrefetches bool
}

// withDot returns the instruction set that adds the bfloat16 dot product to isa.
func (isa *ISA) withDot(name string, dot *arithmetic) *ISA {
	extended := *isa
	extended.Name, extended.arithmetic, extended.withoutDot = name, dot, isa
	return &extended
}

// Lanes returns the number of float32 values in a register.
func (isa *ISA) Lanes() int { return isa.lanes }

// Streams returns the number of runs of memory that the weights are dealt among.
func (isa *ISA) Streams() int { return isa.streams }

// IsPortable reports whether isa is the one without assembly.
func (isa *ISA) IsPortable() bool { return isa == portable }

// Variable names the environment variable that caps the instruction set.
const Variable = "PACKMUL_ISA"

var knownNames = []string{"portable", "avx2", "avx512", "avx512bf16", "neon", "neonbf16"}

// Available lists the instruction sets of this CPU and build, slowest first.
var Available = sync.OnceValue(func() []*ISA { return append([]*ISA{portable}, detect()...) })

// Native returns the fastest available instruction set.
func Native() *ISA { return Available()[len(Available())-1] }

// Selected returns the instruction set that PACKMUL_ISA names, or else the fastest.
func Selected() (*ISA, error) {
	value := os.Getenv(Variable)
	name := strings.ToLower(strings.TrimSpace(value))
	if name == "" {
		return Native(), nil
	}
	var names []string
	for _, isa := range Available() {
		if isa.Name == name {
			return isa, nil
		}
		names = append(names, isa.Name)
	}
	if !slices.Contains(knownNames, name) {
		return nil, fmt.Errorf("%s=%q is not one of %s", Variable, value, strings.Join(knownNames, ", "))
	}
	return nil, fmt.Errorf("%s=%s, but this %s CPU and build have only %s",
		Variable, name, runtime.GOARCH, strings.Join(names, ", "))
}
