//go:build !purego

package kernel

import "github.com/klauspost/cpuid/v2"

// Assembly reports whether this build has assembly kernels.
const Assembly = true

func detect() []*ISA {
	// A full tile has no register left for the mask that widens pairs, so bfloat16 is packed as halves.
	neon := &ISA{Name: "neon", arithmetic: &neonArithmetic, movers: &neonMovers, multiplier: &neonMultiplier, readers: neonReaders, bf16Layout: halves}
	if cpuid.CPU.Has(cpuid.BF16) {
		return []*ISA{neon, neon.withDot("neonbf16", &neonArithmetic)}
	}
	return []*ISA{neon}
}
