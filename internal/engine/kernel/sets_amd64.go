//go:build !purego

package kernel

import (
	"slices"

	"github.com/packmul/packmul/internal/engine/isa"
)

var sets = [isa.Count]Set{
	isa.Portable: portableSet(),
	isa.AVX2: {
		gemms: avx2Gemms, strided: &avx2Strided, transposing: &avx2Transposing,
		Chains: true, Compacts: true,
	},
	isa.AVX512: avx512Set(avx512AndNarrowGemms), isa.AVX512BF16: avx512Set(avx512AndNarrowGemms), isa.AMX: avx512Set(amxGemms),
}

// A last panel of 16 plain outputs runs on AVX2's tiles, because on Ice Lake a 512-bit tile of that width is 5% slower.
var avx512AndNarrowGemms = slices.Concat(avx512Gemms, slices.DeleteFunc(slices.Clone(avx2Gemms), func(g Gemm) bool { return g.IsCompact() }))

func avx512Set(gemms []Gemm) Set {
	return Set{
		gemms: gemms, strided: &avx512Strided, transposing: &avx2Transposing,
		Chains: true, Compacts: true,
	}
}
