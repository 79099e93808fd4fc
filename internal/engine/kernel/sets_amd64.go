//go:build !purego

package kernel

import (
	"slices"

	"github.com/klauspost/cpuid/v2"

	"github.com/packmul/packmul/internal/engine/isa"
)

// Ice Lake gains 3 to 8% by it, and Zen 4 up to 40%. Zen 3, which lacks AVX-512, loses 10%.
var loneRowPrefetches = cpuid.CPU.VendorID != cpuid.AMD || cpuid.CPU.Has(cpuid.AVX512F)

var sets = [isa.Count]Set{
	isa.Portable: portableSet(),
	isa.AVX2: {
		gemms: avx2Gemms, strided: &avx2Strided, transposing: &avx2Transposing,
		Chains: true, Compacts: true, LoneRowPrefetches: loneRowPrefetches,
	},
	isa.AVX512: avx512Set(avx512AndNarrowGemms), isa.AVX512BF16: avx512Set(avx512AndNarrowGemms), isa.AMX: avx512Set(amxGemms),
}

// AVX2's tiles serve the narrowest plain panel. On Ice Lake, 512-bit ones are 5% slower on a quiet core.
var avx512AndNarrowGemms = slices.Concat(avx512Gemms, slices.DeleteFunc(slices.Clone(avx2Gemms), func(g Gemm) bool { return g.IsCompact() }))

func avx512Set(gemms []Gemm) Set {
	return Set{
		gemms: gemms, strided: &avx512Strided, transposing: &avx2Transposing,
		Chains: true, Compacts: true, LoneRowPrefetches: loneRowPrefetches,
	}
}
