//go:build !purego

package kernel

import "github.com/packmul/packmul/internal/engine/isa"

var sets = [isa.Count]Set{isa.Portable: portableSet(), isa.NEON: neonSet, isa.NEONBF16: neonSet}

// By LLVM's models, decoding compact weights is slower than a core's reads: see docs/performance.md.
var neonSet = Set{gemms: neonGemms, strided: &neonStrided, transposing: &neonTransposing, Chains: true}
