//go:build !purego

package kernel

import "github.com/packmul/packmul/internal/engine/isa"

var sets = [isa.Count]Set{
	isa.Portable: portableSet(),
	// By LLVM's models, decoding compact weights is slower than a core's reads: see docs/performance.md.
	isa.NEON: {gemms: neonGemms, strided: &neonStrided, transposing: &neonTransposing, Chains: true, LoneRowPrefetches: true},
}
