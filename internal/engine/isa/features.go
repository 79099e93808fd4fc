package isa

import (
	"runtime"
	"slices"

	"github.com/klauspost/cpuid/v2"
)

// A Feature is some integer instructions that a CPU may have beside its level.
type Feature cpuid.FeatureID

// The features.
const (
	VNNI       = Feature(cpuid.AVX512VNNI)
	VBMI       = Feature(cpuid.AVX512VBMI)
	AVXVNNI    = Feature(cpuid.AVXVNNI)
	DotProduct = Feature(cpuid.ASIMDDP)
	I8MM       = Feature(cpuid.I8MM)
)

// Has reports whether this CPU has all of some features.
func Has(features ...Feature) bool {
	return !slices.ContainsFunc(features, func(f Feature) bool { return !cpuid.CPU.Has(cpuid.FeatureID(f)) })
}

// MultipliesWordsQuickly is false where only one pipe multiplies integers: before Intel's Skylake, and AMD's Zen 3.
// Apple's matrix instructions are no faster than its dot products.
func MultipliesWordsQuickly() bool {
	const zen3 = 0x19
	if isApple(&cpuid.CPU, runtime.GOOS) {
		return false
	}
	switch cpu := &cpuid.CPU; cpu.VendorID {
	case cpuid.Intel:
		return cpu.Has(cpuid.XSAVEC)
	case cpuid.AMD, cpuid.Hygon:
		return cpu.Family >= zen3
	default:
		return true
	}
}

// Features names those of this CPU that matter to a matmul.
func Features() (names []string) {
	for _, f := range []Feature{
		Feature(cpuid.AVX2), Feature(cpuid.FMA3), Feature(cpuid.F16C), AVXVNNI,
		Feature(cpuid.AVX512F), VNNI, Feature(cpuid.AVX512BF16), Feature(cpuid.AMXBF16),
		Feature(cpuid.ASIMD), Feature(cpuid.ASIMDHP), DotProduct, I8MM, Feature(cpuid.SVE), Feature(cpuid.BF16),
	} {
		if Has(f) {
			names = append(names, cpuid.FeatureID(f).String())
		}
	}
	return names
}
