package kernel

import "github.com/packmul/packmul/internal/mem"

// probes is the loops that measure the hardware's limits.
type probes struct {
	multiply     func(*run)
	flopsPerTurn int
	read         func(*run)
	streams      int
}

// CanProbe reports whether Multiply and Read may be called.
func (isa *ISA) CanProbe() bool { return isa.probes != nil }

// Multiply runs nothing but float32 FMAs for about 100 µs, and returns the operations done.
func (isa *ISA) Multiply() (flops int) {
	const turns = 1 << 15
	isa.probes.multiply(&run{count: turns})
	return turns * isa.probes.flopsPerTurn
}

// Read loads all of b, whose length is a multiple of 4096, and does nothing with it.
func (isa *ISA) Read(b []byte) {
	isa.probes.read(&run{src: mem.Start(b), count: len(b) / isa.probes.streams})
}
