package isa

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/require"
)

func TestSelected(t *testing.T) {
	selectWith := func(value string) (Level, error) {
		t.Setenv(Variable, value)
		return Selected()
	}
	for value, want := range map[string]Level{"": Default(), " Portable ": Portable, Native().String(): Native()} {
		got, err := selectWith(value)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := selectWith("sse9")
	require.ErrorContains(t, err, "not one of portable, avx2")

	foreign := "neon"
	if Native().String()[0] == 'n' {
		foreign = "avx2"
	}
	_, err = selectWith(foreign)
	require.ErrorContains(t, err, "have only portable")
}

func TestSlowBFloat16InstructionsAreNotTheDefault(t *testing.T) {
	sapphireRapids, cooperLake, zen := cpuid.CPUInfo{VendorID: cpuid.Intel}, cpuid.CPUInfo{VendorID: cpuid.Intel}, cpuid.CPUInfo{VendorID: cpuid.AMD}
	sapphireRapids.Enable(cpuid.AVX512FP16)
	require.Equal(t, AVX512, AVX512BF16.ifItGainsOn(&sapphireRapids, "linux"))
	require.Equal(t, AMX, AMX.ifItGainsOn(&sapphireRapids, "linux"))
	require.Equal(t, AVX512BF16, AVX512BF16.ifItGainsOn(&cooperLake, "linux"))
	require.Equal(t, AVX512BF16, AVX512BF16.ifItGainsOn(&zen, "linux"))
	require.Equal(t, NEON, NEONBF16.ifItGainsOn(&cpuid.CPUInfo{}, "darwin"))
	require.Equal(t, NEON, NEONBF16.ifItGainsOn(&cpuid.CPUInfo{VendorID: cpuid.Apple}, "linux"))
	require.Equal(t, NEONBF16, NEONBF16.ifItGainsOn(&cpuid.CPUInfo{VendorID: cpuid.ARM}, "linux"))
}
