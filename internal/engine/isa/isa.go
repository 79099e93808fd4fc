// Package isa says which instruction sets this CPU and build have, and which one to use.
package isa

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/cpuid/v2"
)

// Level is an instruction set.
type Level uint8

// The instruction sets.
const (
	Portable Level = iota
	AVX2
	AVX512
	AVX512BF16
	AMX
	NEON
	NEONBF16
	Count = iota
)

var names = [Count]string{"portable", "avx2", "avx512", "avx512bf16", "amx", "neon", "neonbf16"}

func (l Level) String() string { return names[l] }

// Base returns the level that l only adds bfloat16 instructions to, or else l.
func (l Level) Base() Level {
	switch l {
	case AVX512BF16, AMX:
		return AVX512
	case NEONBF16:
		return NEON
	default:
		return l
	}
}

// Permission changes the whole process: from then on, Linux refuses a small signal
// stack, which a C library may want. So nothing asks until it is about to use AMX.
var permitAMX = sync.OnceValue(requestMatrixRegisters)

// Request must come before running the level's own kernels. It returns the level, or else the next one down and why.
func (l Level) Request() (granted Level, refusal error) {
	if l == AMX && permitAMX() != nil {
		return AVX512BF16.ifItGains(), permitAMX()
	}
	return l, nil
}

// Variable names the environment variable that caps the instruction set.
const Variable = "PACKMUL_ISA"

// detected lists the instruction sets of this CPU and build, slowest first.
var detected = sync.OnceValue(func() []Level { return append([]Level{Portable}, detect()...) })

// Available requests each of them, and lists those that may run.
func Available() []Level {
	return slices.DeleteFunc(slices.Clone(detected()), func(l Level) bool {
		granted, _ := l.Request()
		return granted != l
	})
}

// Native returns the newest instruction set of this CPU and build.
func Native() Level { return detected()[len(detected())-1] }

// ifItGains returns the base level in place of one whose bfloat16 instructions are slower than FMAs on this CPU.
func (l Level) ifItGains() Level { return l.ifItGainsOn(&cpuid.CPU, runtime.GOOS) }

// pigirons/cpufp measures those at 50 to 60% of the FMA peak, on Apple's M2 to M4 and on Sapphire Rapids.
func (l Level) ifItGainsOn(cpu *cpuid.CPUInfo, system string) Level {
	isLateXeon := cpu.VendorID == cpuid.Intel && cpu.Has(cpuid.AVX512FP16)
	if l == NEONBF16 && isApple(cpu, system) || l == AVX512BF16 && isLateXeon {
		return l.Base()
	}
	return l
}

func isApple(cpu *cpuid.CPUInfo, system string) bool {
	return cpu.VendorID == cpuid.Apple || (system == "darwin" || system == "ios") && cpu.VendorID != cpuid.Intel
}

// Default returns the fastest instruction set of this CPU and build.
func Default() Level { return Native().ifItGains() }

// Selected returns the instruction set that PACKMUL_ISA names, or else the fastest.
func Selected() (Level, error) {
	value := readVariable()
	if value == "" {
		return Default(), nil
	}
	name := strings.ToLower(strings.TrimSpace(value))
	switch i := slices.Index(names[:], name); {
	case name == "":
		return Default(), nil
	case i < 0:
		return 0, fmt.Errorf("%s=%q is not one of %s", Variable, value, strings.Join(names[:], ", "))
	case slices.Contains(detected(), Level(i)):
		return Level(i), nil
	}
	var have []string
	for _, l := range detected() {
		have = append(have, l.String())
	}
	return 0, fmt.Errorf("%s=%s, but this %s CPU and build have only %s", Variable, name, runtime.GOARCH, strings.Join(have, ", "))
}
