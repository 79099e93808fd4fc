package main

import "fmt"

// blockValues is how many float32 values a row routine takes at a time. A sum has so many
// partial sums, which are then folded in halves, so its order does not depend on the vector width.
const blockValues = 16

// A pointer is one of the addresses in rows.Args.
type pointer int

const (
	toY pointer = iota
	toA
	toB
	toC
)

func (p pointer) field() string { return "Args_" + [...]string{"Y", "A", "B", "C"}[p] }

// A rowUnit is what the row routines need of an instruction set. They are written once against it.
type rowUnit interface {
	vectorUnit
	movers() []mover

	// eachRow writes a whole routine. Between rows, the pointers move on by their strides.
	eachRow(body func())
	// sweep goes along a row, and calls body for each register of a block.
	sweep(body func(part int))
	// sweepInterleaved is sweep for a long chain of instructions. It may take several blocks at a time, whose parts
	// it counts on. Each part then has registers of its own, but for those that are kept.
	sweepInterleaved(kept []int, body func(part int))
	loadPart(d int, from pointer, part int)
	storePart(to pointer, part, v int)
	// loadFirst fills a register with the row's first value, and storeFirst stores one there.
	loadFirst(d int, from pointer)
	storeFirst(to pointer, v int)
	parameter(d, n int)
	// foldRegister combines the upper half of v's lanes with the lower until one is left, and fills v with that.
	foldRegister(op vectorOp, v int)
	swapPairs(d, a int)
	shiftRight(d, a, bits int)
	// prefetchPart fetches a pointer's block of the sweep, and prefetchAhead what lies Args.Ahead beyond A's.
	prefetchPart(p pointer)
	prefetchAhead()
	parts() int
}

// The row routines' registers, after the activations'.
const (
	regPartial   = 8  // one for each part of a block
	regParameter = 12 // three of them
)

var rowRoutines = []struct {
	name       string
	parameters int
	row        func(rowUnit)
}{
	{"Largest", 0, func(u rowUnit) { largest(u); u.storeFirst(toB, regPartial) }},
	{"Exponentiate", 2, func(u rowUnit) { u.loadFirst(regParameter, toB); exponentiate(u) }},
	{"Rebase", 2, rebase},
	{"Blend", 0, blend},
	{"move", 0, func(u rowUnit) { each(u, func(int) {}) }},
	{"Scale", 1, scale},
	{"ScaleRows", 0, func(u rowUnit) { u.loadFirst(regParameter, toB); scale(u) }},
	{"Multiply", 0, multiply},
	{"MultiplyAdd", 0, multiplyAdd},
	{"SigmoidGate", 0, sigmoidGate},
	{"Add", 0, add},
	{"Magnitude", 0, magnitude},
	{"AddSquares", 0, addSquares},
	{"Sum", 0, sum},
	{"Moments", 0, moments},
	{"Normalize", 3, normalize},
	{"RotatePairs", 0, rotatePairs},
	{"RotateHalves", 0, rotateHalves},
}

// A mover is a routine that moves or converts data.
type mover struct {
	field, argument string
	write           func()
}

type moverUnit interface {
	transpose(splitPairs bool)
	spread()
	widen(from weights)
	narrow(to weights)
	truncate()
}

func commonMovers(u moverUnit) []mover {
	return []mover{
		{"TransposeWords", "Strip", func() { u.transpose(false) }},
		{"TransposeHalves", "Strip", func() { u.transpose(true) }},
		{"Spread", "Spread", u.spread},
		{"widenBF16", "run", func() { u.widen(weightsBF16) }},
		{"narrowBF16", "run", func() { u.narrow(weightsBF16) }},
		{"widenF16", "run", func() { u.widen(weightsF16) }},
		{"narrowF16", "run", func() { u.narrow(weightsF16) }},
		{"truncate", "run", u.truncate},
	}
}

func writeRowRoutines(f *file, isa instructionSet) {
	on := isa.shape()
	f.table("var %sArithmetic = Arithmetic{", on.name)
	for _, r := range rowRoutines {
		f.entry(r.name, "Args", on)
		isa.eachRow(func() {
			for n := range r.parameters {
				isa.parameter(regParameter+n, n)
			}
			r.row(isa)
		})
	}
	f.entry("Delta", "Delta", on)
	deltaRule{isa}.write()
	f.table("DeltaColumns: %d,", deltaVectors(on)*on.lanes)
	writeFinishers(f, "finish", on, isa.finish)
	if x, isX86 := isa.(x86); isX86 && x.is512() {
		writeFinishers(f, "finishNarrow", on, x.finishNarrow)
	}
	f.table("}")
	if movers := isa.movers(); movers != nil {
		f.table("\nvar %sMovers = Movers{", on.name)
		for _, m := range movers {
			f.entry(m.field, m.argument, on)
			m.write()
		}
		writeBagRoutines(f, isa)
		f.table("}")
	}
}

func writeFinishers(f *file, field string, on target, write func(activation func(vectorUnit))) {
	f.table("%s: finishers{", field)
	for _, a := range activations {
		name := fmt.Sprintf("%s%s_%s", field, a.name, on.name)
		f.routine(name, "finishing")
		write(a.apply)
		f.table("%s: %s,", a.name, name)
	}
	f.table("},")
}
