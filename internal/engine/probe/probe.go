// Package probe holds the loops that measure the hardware's limits.
package probe

import (
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/mem"
)

type run struct {
	src   mem.Ptr
	count int
}

// Probes is one instruction set's loops.
type Probes struct {
	multiplier multiplier
	Readers    []Reader // the ways to read memory
}

// For returns nil where there is no assembly to measure with.
func For(level isa.Level) *Probes { return probes[level.Base()] }

type multiplier struct {
	routine      func(*run)
	flopsPerTurn int
}

// Multiply runs nothing but float32 FMAs for about 100 µs, and returns the operations done.
func (p *Probes) Multiply() (flops int) {
	const turns = 1 << 15
	p.multiplier.routine(&run{count: turns})
	return turns * p.multiplier.flopsPerTurn
}

// A Reader is one way to read memory. Which is fastest depends on the CPU.
type Reader struct {
	routine func(*run)
	streams int
}

// Read loads nearly all of b, which holds 256 KiB or more, and returns the bytes loaded.
func (r Reader) Read(b []byte) int {
	count := len(b)/r.streams&^(mem.L1WayBytes-1) - mem.L1WayBytes/r.streams // so that the streams share no cache sets
	r.routine(&run{src: mem.Start(b), count: count})
	return count * r.streams
}
