package main

import "fmt"

// The routines here measure the hardware's limits, for the benchmarks.

// A reader has loops that only read. Others use those of a narrower set.
type reader interface {
	readings() []reading
	readOnly(r reading)
}

// peakChains is more independent sums than the FMA pipes can have in flight.
func peakChains(t target) int {
	if t.lanes == 8 {
		return 12
	}
	return 24
}

// A reading is one way to read memory: a cache line of each stream in one turn.
type reading struct {
	streams int
	ahead   int // bytes to prefetch ahead, or 0
}

// CPUs differ in which way is fastest: Zen 3 loses by prefetching, Ice Lake gains by it and by more streams,
// and Zen 5 wants one stream.
func (x x86) readings() []reading  { return []reading{{4, 0}, {16, 1024}, {1, 6 << 10}} }
func (n neon) readings() []reading { return []reading{{4, 0}, {8, 512}} }

func writeProbes(f *file, isa instructionSet) {
	on := isa.shape()
	name := fmt.Sprint("multiplyOnly_", on.name)
	f.routine(name, "run")
	isa.multiplyOnly()
	f.table("var %sMultiplier = multiplier{routine: %s, flopsPerTurn: %d}", on.name, name, 2*on.lanes*peakChains(on))

	if reads, ok := isa.(reader); ok && on.lanes <= 8 {
		f.table("\nvar %sReaders = []Reader{", on.name)
		for _, r := range reads.readings() {
			name := fmt.Sprintf("readOnly%d_%s", r.streams, on.name)
			f.routine(name, "run")
			reads.readOnly(r)
			f.table("{routine: %s, streams: %d},", name, r.streams)
		}
		f.table("}")
	}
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
func (x x86) readOnly(r reading) {
	x.arguments("run", "src", "SI", "count", "CX", "count", "R8")
	x.label("loop")
	x.ins("MOVQ SI, AX")
	for range r.streams {
		if r.ahead > 0 {
			x.ins("PREFETCHT0 %d(AX)", r.ahead)
		}
		for offset := 0; offset < cacheLine; offset += x.vectorBytes() {
			x.ins("VMOVUPS %d(AX), %s", offset, x.v(0))
		}
		x.ins("ADDQ R8, AX")
	}
	x.ins("ADDQ $%d, SI", cacheLine)
	x.ins("SUBQ $%d, CX", cacheLine)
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

func (n neon) readOnly(r reading) {
	const bytesLeft, firstStream = 1, 2
	n.enter()
	n.field(bytesLeft, "run_count")
	n.field(firstStream, "run_src")
	for stream := firstStream + 1; stream < firstStream+r.streams; stream++ {
		n.add(stream, stream-1, bytesLeft)
	}
	n.label("loop")
	for stream := firstStream; stream < firstStream+r.streams; stream++ {
		if r.ahead > 0 {
			n.prefetch(1, stream, r.ahead)
		}
		for v := range 4 {
			n.access(loadQ, v, stream, 16*v)
		}
		n.advance(stream, cacheLine)
	}
	n.countDown(bytesLeft, cacheLine)
	n.ins("BGT loop")
	n.ins("RET")
}
