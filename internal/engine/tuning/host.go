package tuning

import "github.com/klauspost/cpuid/v2"

// Models says which CPUs a row is for. A field that is zero fits all.
type Models struct {
	Vendor                 string
	FirstFamily            int // as CPUID numbers them
	MostL2, MostVectorBits int
}

// Host is this machine's row.
var Host = rowOf(&cpuid.CPU)

func (m *Models) fits(cpu *cpuid.CPUInfo) bool {
	vectorBits := 256
	if cpu.Has(cpuid.AVX512F) {
		vectorBits = 512
	}
	within := func(value, most int) bool { return most == 0 || value <= most }
	isOfVendor := m.Vendor == "" || m.Vendor == cpu.VendorID.String() && cpu.Family >= m.FirstFamily
	return isOfVendor && within(cpu.Cache.L2, m.MostL2) && within(vectorBits, m.MostVectorBits)
}

func rowOf(cpu *cpuid.CPUInfo) *CPU {
	row := 0
	for !CPUs[row].fits(cpu) { // the last fits all
		row++
	}
	return &CPUs[row]
}
