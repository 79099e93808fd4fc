//go:build !purego

package kernel

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
)

// By LLVM's models, decoding compact weights is slower than a core's reads: see docs/performance.md.
var sets = []*Set{
	portableSet(),
	portableInt16Set(),
	{Level: isa.NEON, Chains: true, gemms: neonGemms, strided: &neonStrided, transposing: &neonTransposing},
	{Arithmetic: arithmetic.BFloat16, Level: isa.NEONBF16, gemms: neonGemms},
}
