//go:build !purego

package kernel

import (
	"slices"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"
)

// Assembly reports whether this build has assembly kernels.
const Assembly = true

func detect() []*ISA {
	if !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C) {
		return nil
	}
	avx2 := ISA{
		Name: "avx2", arithmetic: &avx2Arithmetic, movers: &avx2Movers, multiplier: &avx2Multiplier, readers: avx2Readers,
		LoneRowPrefetches: cpuid.CPU.VendorID != cpuid.AMD, // Ice Lake gains 3 to 8%, and Zen 3 loses 10%
	}
	// Unlike cpuid, x/sys knows that signals corrupt the mask registers on macOS before 12.2.
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW {
		return []*ISA{&avx2}
	}
	// AVX2's tiles serve the narrowest panel. On Ice Lake, 512-bit ones are 5% slower on a quiet core.
	withNarrowest := avx512Arithmetic
	withNarrowest.widths = slices.Concat(avx512Arithmetic.widths, avx2Arithmetic.widths)
	avx512 := avx2
	avx512.Name, avx512.arithmetic, avx512.multiplier = "avx512", &withNarrowest, &avx512Multiplier
	found := []*ISA{&avx2, &avx512}
	if cpuid.CPU.Supports(cpuid.AVX512BF16) {
		found = append(found, avx512.withDot("avx512bf16", &avx512Arithmetic))
	}
	return found
}
