//go:build !purego

package isa

import (
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"
)

// Assembly reports whether this build has assembly kernels.
const Assembly = true

func detect() []Level {
	switch {
	case !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C):
		return nil
	// Unlike cpuid, x/sys knows that signals corrupt the mask registers on macOS before 12.2.
	case !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW:
		return []Level{AVX2}
	case !cpuid.CPU.Has(cpuid.AVX512BF16):
		return []Level{AVX2, AVX512}
	case !cpuid.CPU.Supports(cpuid.AMXTILE, cpuid.AMXBF16):
		return []Level{AVX2, AVX512, AVX512BF16}
	}
	return []Level{AVX2, AVX512, AVX512BF16, AMX}
}
