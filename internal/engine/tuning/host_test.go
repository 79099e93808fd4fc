package tuning

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
)

func TestEachCPUGetsItsRow(t *testing.T) {
	cpus := []struct {
		name                     string
		vendor                   cpuid.Vendor
		family, secondLevelBytes int
		hasAVX512                bool
		want                     string
	}{
		{"Haswell", cpuid.Intel, 6, 256 << 10, false, "other"},
		{"Skylake", cpuid.Intel, 6, 1 << 20, true, "other"},
		{"Graviton", cpuid.ARM, 0, -1, false, "other"},
		{"Zen 2", cpuid.AMD, 0x17, 512 << 10, false, "Zen 3"},
		{"Zen 3", cpuid.AMD, 0x19, 512 << 10, false, "Zen 3"},
		{"Zen 4", cpuid.AMD, 0x19, 1 << 20, true, "Zen 4"},
		{"Zen 4 with AVX-512 hidden", cpuid.AMD, 0x19, 1 << 20, false, "Zen 4"},
		{"Zen 4 with its caches hidden", cpuid.AMD, 0x19, -1, true, "Zen 4"},
		{"Zen 5", cpuid.AMD, 0x1a, 1 << 20, true, "Zen 5"},
	}
	for _, c := range cpus {
		cpu := cpuid.CPUInfo{VendorID: c.vendor, Family: c.family}
		cpu.Cache.L2 = c.secondLevelBytes
		if c.hasAVX512 {
			cpu.Enable(cpuid.AVX512F)
		}
		assert.Equal(t, c.want, rowOf(&cpu).Name, c.name)
	}
}
