//go:build !purego

package kernel

import (
	"slices"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
)

var sets = []*Set{
	portableSet(),
	{
		Level: isa.AVX2, Chains: true, Compacts: true,
		gemms: avx2Gemms, strided: &avx2Strided, transposing: &avx2Transposing,
	},
	// Panels of 16 outputs run on AVX2's tiles, because on Ice Lake a 512-bit tile of that width is 5% slower.
	{
		Level: isa.AVX512, Chains: true, Compacts: true,
		gemms: slices.Concat(avx512Gemms, avx2Gemms), strided: &avx512Strided, transposing: &avx2Transposing,
	},
	{Arithmetic: arithmetic.BFloat16, Level: isa.AVX512BF16, Compacts: true, gemms: avx512Gemms},
	{Arithmetic: arithmetic.BFloat16, Level: isa.AMX, Compacts: true, gemms: amxGemms},
}
