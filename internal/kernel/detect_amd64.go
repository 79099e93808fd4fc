//go:build !purego

package kernel

import "github.com/klauspost/cpuid/v2"

// Assembly reports whether this build has assembly kernels.
const Assembly = true

func detect() []*ISA {
	if !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C) {
		return nil
	}
	found := []*ISA{{Name: "avx2", arithmetic: &avx2Arithmetic, movers: &avx2Movers, probes: &avx2Probes}}
	if !cpuid.CPU.Supports(cpuid.AVX512F) {
		return found
	}
	avx512 := &ISA{Name: "avx512", arithmetic: &avx512Arithmetic, movers: &avx2Movers, probes: &avx512Probes}
	found = append(found, avx512)
	if cpuid.CPU.Supports(cpuid.AVX512BF16) {
		found = append(found, avx512.withDot("avx512bf16"))
	}
	return found
}
