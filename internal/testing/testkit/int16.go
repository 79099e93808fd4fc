package testkit

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
)

// NeedInt16Math skips a test where the option changes nothing.
func NeedInt16Math(t testing.TB) {
	level, err := isa.Selected()
	require.NoError(t, err)
	if !kernel.Int16Gains(level) {
		t.Skip("Int16Math is no faster than float32 on this CPU, so it is not used")
	}
}

// PreferInt16Set makes this CPU look like one that would choose a set under its level, until the test ends.
func PreferInt16Set(t testing.TB, wanted *kernel.Set) {
	usualCPU, usualRow := cpuid.CPU, *tuning.Host
	t.Cleanup(func() { cpuid.CPU, *tuning.Host = usualCPU, usualRow })
	for _, change := range []func(){
		func() { tuning.Host.AddsFreely = true },
		func() { tuning.Host.AddsFreely = false },
		func() { cpuid.CPU.Disable(cpuid.AVXVNNI) },
	} {
		change()
		if chosen, _ := kernel.For(arithmetic.Int16, wanted.Level); chosen == wanted {
			return
		}
	}
	require.Fail(t, "no CPU would choose "+wanted.Name())
}
