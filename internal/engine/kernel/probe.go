package kernel

import "github.com/packmul/packmul/internal/memory/mem"

// The loops here measure the hardware's limits.

type multiplier struct {
	routine      func(*run)
	flopsPerTurn int
}

// CanProbe reports whether isa has Multiply and Readers.
func (isa *ISA) CanProbe() bool { return isa.multiplier != nil }

// Multiply runs nothing but float32 FMAs for about 100 µs, and returns the operations done.
func (isa *ISA) Multiply() (flops int) {
	const turns = 1 << 15
	isa.multiplier.routine(&run{count: turns})
	return turns * isa.multiplier.flopsPerTurn
}

// A Reader is one way to read memory. Which is fastest depends on the CPU.
type Reader struct {
	routine func(*run)
	streams int
}

// Readers lists the ways to read memory.
func (isa *ISA) Readers() []Reader { return isa.readers }

// Read loads nearly all of b, which holds 256 KiB or more, and returns the bytes loaded.
func (r Reader) Read(b []byte) int {
	count := len(b)/r.streams&^(l1WayBytes-1) - l1WayBytes/r.streams // so that the streams share no cache sets
	r.routine(&run{src: mem.Start(b), count: count})
	return count * r.streams
}
