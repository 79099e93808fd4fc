//go:build !purego

package isa

import "github.com/klauspost/cpuid/v2"

// Assembly reports whether this build has assembly kernels.
const Assembly = true

func detect() []Level {
	if cpuid.CPU.Has(cpuid.BF16) {
		return []Level{NEON, NEONBF16}
	}
	return []Level{NEON}
}
