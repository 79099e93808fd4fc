package main

import (
	"fmt"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// neon writes Armv8.0 Advanced SIMD, and BFMMLA. Go's assembler lacks much of
// it, so every vector instruction is encoded here, with GNU's syntax in a
// comment that a test assembles and compares. The destination comes first.
type neon struct {
	*file
	target
}

func newNEON(f *file) neon {
	// A full tile has no register left for the mask that widens pairs, so bfloat16 is packed as halves.
	// Decoding takes more registers still, so the compact tiles are lower.
	const rows, widenTiles = tuning.TileRows, tuning.WidenTiles
	wide := tuning.WidePanels
	kernels := []kernel{
		{weights: weightsF32, order: "Words", vectors: 4, rows: rows, widePanels: wide, hasPaired: true},
		{weights: weightsBF16, order: "Halves", vectors: 4, rows: rows, widePanels: wide, widenTiles: widenTiles},
		{weights: weightsF16, order: "Halves", vectors: 4, rows: rows, widePanels: wide, widenTiles: widenTiles},
		{weights: weightsBF16, order: "Halves", vectors: 4, rows: 4, source: compactPanel, widenTiles: widenTiles},
		{
			weights: weightsBF16, order: "Quads", vectors: 4, rows: rows, multiplier: block,
			rowUnit: 2, widePanels: map[int]int{1: 2, 2: 2}, hasPaired: true,
		},
	}
	return neon{f, target{
		name: "neon", lanes: 4, streams: 1, kernels: kernels, stridedWidths: narrowStridedWidths,
		memoryRows: tuning.NEONMemoryRows,
	}}
}

func (n neon) word(encoding int, format string, args ...any) {
	n.ins("WORD $0x%08x // %s", encoding, fmt.Sprintf(format, args...))
}

// A neonOp is an instruction's fixed bits and its syntax.
type neonOp struct {
	bits   int
	syntax string
}

// Instructions on three vector registers.
var (
	fadd    = neonOp{0x4e20d400, "fadd v%d.4s, v%d.4s, v%d.4s"}
	fsub    = neonOp{0x4ea0d400, "fsub v%d.4s, v%d.4s, v%d.4s"}
	fmul    = neonOp{0x6e20dc00, "fmul v%d.4s, v%d.4s, v%d.4s"}
	fdiv    = neonOp{0x6e20fc00, "fdiv v%d.4s, v%d.4s, v%d.4s"}
	fmin    = neonOp{0x4ea0f400, "fmin v%d.4s, v%d.4s, v%d.4s"}
	fmax    = neonOp{0x4e20f400, "fmax v%d.4s, v%d.4s, v%d.4s"}
	fmla    = neonOp{0x4e20cc00, "fmla v%d.4s, v%d.4s, v%d.4s"}
	fcmeq   = neonOp{0x4e20e400, "fcmeq v%d.4s, v%d.4s, v%d.4s"}
	addInts = neonOp{0x4ea08400, "add v%d.4s, v%d.4s, v%d.4s"}
	and     = neonOp{0x4e201c00, "and v%d.16b, v%d.16b, v%d.16b"}
	orr     = neonOp{0x4ea01c00, "orr v%d.16b, v%d.16b, v%d.16b"}
	bit     = neonOp{0x6ea01c00, "bit v%d.16b, v%d.16b, v%d.16b"}
	trn1    = neonOp{0x4e802800, "trn1 v%d.4s, v%d.4s, v%d.4s"}
	trn2    = neonOp{0x4e806800, "trn2 v%d.4s, v%d.4s, v%d.4s"}
	zip1    = neonOp{0x4ec03800, "zip1 v%d.2d, v%d.2d, v%d.2d"}
	zip2    = neonOp{0x4ec07800, "zip2 v%d.2d, v%d.2d, v%d.2d"}
	uzp1    = neonOp{0x4e401800, "uzp1 v%d.8h, v%d.8h, v%d.8h"}
	uzp2    = neonOp{0x4e405800, "uzp2 v%d.8h, v%d.8h, v%d.8h"}

	swapHalves = neonOp{0x6e004000, "ext v%d.16b, v%d.16b, v%d.16b, #8"}
	eor        = neonOp{0x6e201c00, "eor v%d.16b, v%d.16b, v%d.16b"}
	tbl        = neonOp{0x4e000000, "tbl v%d.16b, {v%d.16b}, v%d.16b"}
	zip1Bytes  = neonOp{0x4e003800, "zip1 v%d.16b, v%d.16b, v%d.16b"}
	zip2Bytes  = neonOp{0x4e007800, "zip2 v%d.16b, v%d.16b, v%d.16b"}
	uzp1Bytes  = neonOp{0x4e001800, "uzp1 v%d.16b, v%d.16b, v%d.16b"}
	uzp2Bytes  = neonOp{0x4e005800, "uzp2 v%d.16b, v%d.16b, v%d.16b"}
	uqsub      = neonOp{0x6e202c00, "uqsub v%d.16b, v%d.16b, v%d.16b"}
	umin       = neonOp{0x6e206c00, "umin v%d.16b, v%d.16b, v%d.16b"}
	bfmmla     = neonOp{0x6e40ec00, "bfmmla v%d.4s, v%d.8h, v%d.8h"}
)

func (n neon) three(op neonOp, d, a, b int) { n.word(op.bits|b<<16|a<<5|d, op.syntax, d, a, b) }

// Instructions on two vector registers.
var (
	fcvtl  = neonOp{0x0e217800, "fcvtl v%d.4s, v%d.4h"}
	fcvtl2 = neonOp{0x4e217800, "fcvtl2 v%d.4s, v%d.8h"}
	fcvtn  = neonOp{0x0e216800, "fcvtn v%d.4h, v%d.4s"}
	fcvtn2 = neonOp{0x4e216800, "fcvtn2 v%d.8h, v%d.4s"}
	shll   = neonOp{0x2e613800, "shll v%d.4s, v%d.4h, #16"}
	shll2  = neonOp{0x6e613800, "shll2 v%d.4s, v%d.8h, #16"}
	ushr16 = neonOp{0x6f300400, "ushr v%d.4s, v%d.4s, #16"}

	highNibbles  = neonOp{0x6f0c0400, "ushr v%d.16b, v%d.16b, #4"}
	insertNibble = neonOp{0x6f0c5400, "sli v%d.16b, v%d.16b, #4"}
	rev64        = neonOp{0x4ea00800, "rev64 v%d.4s, v%d.4s"}
	loadAllLanes = neonOp{0x4d40c800, "ld1r {v%d.4s}, [x%d]"}
)

func (n neon) two(op neonOp, d, a int) { n.word(op.bits|a<<5|d, op.syntax, d, a) }

// multiplyByLane adds a times one lane of b.
func (n neon) multiplyByLane(d, a, b, lane int) {
	n.word(0x4f801000|(lane&1)<<21|b<<16|(lane>>1)<<11|a<<5|d, "fmla v%d.4s, v%d.4s, v%d.s[%d]", d, a, b, lane)
}

// A neonAccess is a load or store whose offset counts units of so many bytes.
type neonAccess struct {
	neonOp
	unit int
}

var (
	loadQ  = neonAccess{neonOp{0x3dc00000, "ldr q%d, [x%d, #%d]"}, 16}
	storeQ = neonAccess{neonOp{0x3d800000, "str q%d, [x%d, #%d]"}, 16}
	loadD  = neonAccess{neonOp{0xfd400000, "ldr d%d, [x%d, #%d]"}, 8}
	loadS  = neonAccess{neonOp{0xbd400000, "ldr s%d, [x%d, #%d]"}, 4}
	storeS = neonAccess{neonOp{0xbd000000, "str s%d, [x%d, #%d]"}, 4}
)

func (n neon) access(op neonAccess, v, base, offset int) {
	n.word(op.bits|offset/op.unit<<10|base<<5|v, op.syntax, v, base, offset)
}

func (n neon) loadAndAdvance(v, base int) {
	n.word(0x3cc10400|base<<5|v, "ldr q%d, [x%d], #16", v, base)
}

// prefetch brings a line into cache level 1 or 2.
func (n neon) prefetch(level, base, offset int) {
	n.word(0xf9800000|offset/8<<10|base<<5|(level-1)<<1, "prfm pldl%dkeep, [x%d, #%d]", level, base, offset)
}

// The loops' scalar instructions are encoded too, so that a loop's comments are all that llvm-mca needs.

func (n neon) advance(r, bytes int) {
	n.word(0x91000000|bytes<<10|r<<5|r, "add x%d, x%[1]d, #%d", r, bytes)
}

func (n neon) add(d, a, b int) { n.word(0x8b000000|b<<16|a<<5|d, "add x%d, x%d, x%d", d, a, b) }

func (n neon) countDown(r, by int) { n.word(0xf1000000|by<<10|r<<5|r, "subs x%d, x%[1]d, #%d", r, by) }

func (n neon) move(d, a int) { n.ins("MOVD R%d, R%d", a, d) }

// field loads a field of the routine's struct, which is in R0.
func (n neon) field(r int, name string) { n.ins("MOVD %s(R0), R%d", name, r) }

// constantsBase is the general register that points to the file's constants.
const constantsBase = 15

func (n neon) enter() { n.ins("MOVD a+0(FP), R0") }

func (n neon) findConstants() { n.ins("MOVD $constants<>(SB), R%d", constantsBase) }

func (n neon) op(op vectorOp, d, a, b int) {
	n.three([...]neonOp{
		opAdd: fadd, opSub: fsub, opMul: fmul, opDiv: fdiv, opMin: fmin, opMax: fmax, opMulAdd: fmla, opAnd: and, opOr: orr,
	}[op], d, a, b)
}

func (n neon) constant(d int, bits uint32) { n.access(loadQ, d, constantsBase, n.constantOffset(bits)) }

func (n neon) opConstant(op vectorOp, d, a int, bits uint32) {
	n.constant(regConstant, bits)
	n.op(op, d, a, regConstant)
}

func (n neon) horner(sum, at int, bits uint32) int {
	next := regSeries + regSeriesNext - sum
	n.constant(next, bits)
	n.op(opMulAdd, next, sum, at)
	return next
}

func (n neon) shiftLeft(d, a, bits int) {
	n.word(0x4f205400|bits<<16|a<<5|d, "shl v%d.4s, v%d.4s, #%d", d, a, bits)
}

func (n neon) shiftRight(d, a, bits int) {
	n.word(0x6f000400|(64-bits)<<16|a<<5|d, "ushr v%d.4s, v%d.4s, #%d", d, a, bits)
}

// widenHalves turns the eight 16-bit values in high into float32, in low and high.
func (n neon) widenHalves(from weights, low, high int) {
	lower, upper := shll, shll2
	if from == weightsF16 {
		lower, upper = fcvtl, fcvtl2
	}
	n.two(lower, low, high)
	n.two(upper, high, high)
}
