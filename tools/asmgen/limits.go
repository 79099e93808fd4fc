package main

import "fmt"

// The routines here measure the hardware's limits, for the benchmarks.

type limiter interface {
	multiplyOnly()
	readOnly()
}

// peakChains is more independent sums than the FMA pipes can have in flight.
func peakChains(t target) int {
	if t.lanes == 8 {
		return 12
	}
	return 24
}

// A probe reads this many streams at once, and a cache line of each in one turn.
const readStreams = 4

func writeLimits(f *file, isa limiter, on target) {
	multiply, read := fmt.Sprint("multiplyOnly_", on.name), fmt.Sprint("readOnly_", on.name)
	f.routine(multiply, "run")
	isa.multiplyOnly()
	f.routine(read, "run")
	isa.readOnly()
	f.table("\nvar %sProbes = probes{multiply: %s, flopsPerTurn: %d, read: %s, streams: %d}",
		on.name, multiply, 2*on.lanes*peakChains(on), read, readStreams)
}

func (x x86) multiplyOnly() {
	chains := peakChains(x.target)
	x.arguments("run", "count", "CX")
	for v := range chains + 1 {
		x.constant(v, 0)
	}
	x.label("loop")
	for v := range chains {
		x.op(opMulAdd, v, chains, chains)
	}
	x.ins("DECQ CX")
	x.ins("JGT loop")
	x.leave()
}

// readOnly reads count bytes from each of the streams, which lie end to end.
func (x x86) readOnly() {
	x.arguments("run", "src", "SI", "count", "CX", "count", "R8")
	x.ins("LEAQ (R8)(R8*2), R9")
	x.label("loop")
	for stream := range readStreams {
		for offset := 0; offset < 64; offset += x.vectorBytes() {
			x.ins("VMOVUPS %s, %s", nth(stream, offset, "SI", "R8", "R9"), x.v(stream))
		}
	}
	x.ins("ADDQ $64, SI")
	x.ins("SUBQ $64, CX")
	x.ins("JGT loop")
	x.leave()
}

func (n neon) multiplyOnly() {
	chains := peakChains(n.target)
	n.enter()
	n.findConstants()
	n.field(1, "run_count")
	for v := range chains + 1 {
		n.constant(v, 0)
	}
	n.label("loop")
	for v := range chains {
		n.op(opMulAdd, v, chains, chains)
	}
	n.countDown(1, 1)
	n.ins("BGT loop")
	n.ins("RET")
}

func (n neon) readOnly() {
	const bytesLeft, firstStream = 1, 2
	n.enter()
	n.field(bytesLeft, "run_count")
	n.field(firstStream, "run_src")
	for r := firstStream + 1; r < firstStream+readStreams; r++ {
		n.add(r, r-1, bytesLeft)
	}
	n.label("loop")
	for r := firstStream; r < firstStream+readStreams; r++ {
		for v := range 4 {
			n.access(loadQ, v, r, 16*v)
		}
		n.advance(r, 64)
	}
	n.countDown(bytesLeft, 64)
	n.ins("BGT loop")
	n.ins("RET")
}
