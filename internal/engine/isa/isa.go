// Package isa says which instruction sets this CPU and build have, and which one to use.
package isa

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Level is an instruction set.
type Level uint8

// The instruction sets.
const (
	Portable Level = iota
	AVX2
	AVX512
	AVX512BF16
	NEON
	NEONBF16
	Count = iota
)

var names = [Count]string{"portable", "avx2", "avx512", "avx512bf16", "neon", "neonbf16"}

func (l Level) String() string { return names[l] }

// Exact returns the level without the instructions that round to bfloat16.
func (l Level) Exact() Level {
	if l == AVX512BF16 || l == NEONBF16 {
		return l - 1
	}
	return l
}

// Variable names the environment variable that caps the instruction set.
const Variable = "PACKMUL_ISA"

// Available lists the instruction sets of this CPU and build, slowest first.
var Available = sync.OnceValue(func() []Level { return append([]Level{Portable}, detect()...) })

// Native returns the fastest available instruction set.
func Native() Level { return Available()[len(Available())-1] }

// Selected returns the instruction set that PACKMUL_ISA names, or else the fastest.
func Selected() (Level, error) {
	value := os.Getenv(Variable)
	if value == "" {
		return Native(), nil
	}
	name := strings.ToLower(strings.TrimSpace(value))
	switch i := slices.Index(names[:], name); {
	case name == "":
		return Native(), nil
	case i < 0:
		return 0, fmt.Errorf("%s=%q is not one of %s", Variable, value, strings.Join(names[:], ", "))
	case slices.Contains(Available(), Level(i)):
		return Level(i), nil
	}
	var have []string
	for _, l := range Available() {
		have = append(have, l.String())
	}
	return 0, fmt.Errorf("%s=%s, but this %s CPU and build have only %s", Variable, name, runtime.GOARCH, strings.Join(have, ", "))
}
