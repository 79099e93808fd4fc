//go:build !purego

package kernel

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/tuning"
)

var sets = []*Set{
	portableSet(),
	portableInt16Set(),
	{
		Level: isa.NEON, Chains: true, CompactThreads: tuning.NEONCompactThreads,
		gemms: neonGemms, strided: &neonStrided, transposing: &neonTransposing,
	},
	{Arithmetic: arithmetic.BFloat16, Level: isa.NEONBF16, gemms: neonGemms},
	{Arithmetic: arithmetic.Int16, Level: isa.NEON, name: "int16-smmla", needs: []isa.Feature{isa.I8MM},
		gemms: smmlaGemms},
}
