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
		Level: isa.AVX2, Chains: true,
		gemms: avx2Gemms, strided: &avx2Strided, transposing: &avx2Transposing,
	},
	// Panels of 16 outputs run on AVX2's tiles, because on Ice Lake a 512-bit tile of that width is 5% slower.
	{
		Level: isa.AVX512, Chains: true,
		gemms: slices.Concat(avx512Gemms, avx2Gemms), strided: &avx512Strided, transposing: &avx2Transposing,
	},
	{Arithmetic: arithmetic.BFloat16, Level: isa.AVX512BF16, gemms: avx512Gemms},
	{Arithmetic: arithmetic.BFloat16, Level: isa.AMX, gemms: amxGemms},

	portableInt16Set(),
	int16Set("int16-avx2", isa.AVX2, avx2Int16Gemms),
	int16Set("int16-avxvnni", isa.AVX2, avxvnniInt16Gemms, isa.AVXVNNI),
	int16Set("int16-avx512vnni", isa.AVX512, avx512vnniInt16Gemms, isa.VNNI),
	{
		Arithmetic: arithmetic.Int16, Level: isa.AVX512,
		name: "int16-winograd", needs: []isa.Feature{isa.VNNI, isa.VBMI}, isWinograd: true, gemms: winogradInt16Gemms,
	},
}

func int16Set(name string, level isa.Level, gemms []Gemm, needs ...isa.Feature) *Set {
	return &Set{Arithmetic: arithmetic.Int16, Level: level, name: name, needs: needs, gemms: gemms}
}
