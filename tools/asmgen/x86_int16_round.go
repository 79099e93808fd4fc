package main

import (
	"fmt"
	"math"
)

// The routines here round rows to records, and code those in 12 bits. kernel.Rounding describes the first two.

func (x x86) writeInt16Rounding() {
	x.routine("measureInt16_"+x.name, "Rounding")
	x.measureBlocks()
	x.routine("roundInt16_"+x.name, "Rounding")
	x.roundBlocks()
	x.routine("compressInt16_"+x.name, "Coding")
	x.compressIntegers()
	x.data("codingTables", []uint64{
		0x0303030302020100, 0x0404040404040404, // the length in bits of bits 8 to 11
		0x06060500, 0, // and of bits 8 to 13, by 12 and 13
		0x8040201008040201, 0, // powers of two
	})
	x.data("winogradPartners", []uint64{1, 4 << 32, 0, 7})
	x.data("winogradLanes", []uint64{math.MaxUint32, math.MaxUint32 << 32, 0, math.MaxUint32})
}

// eachRecord writes a whole routine. unit gets values times their gains in regX, and its general registers are:
//
//	SI, DX  the block's values and gains    BX  its Measured    R8  its record
//	CX      units left in the row           R9  rows left       R10, R11  the rows of X and Out
func (x x86) eachRecord(start func(), unit func(n, part int), end func()) {
	x.arguments("Rounding", "X", "R10", "Out", "R11", "Rows", "R9")
	x.ins("LEAQ Rounding_Blocks(DI), BX")
	x.label("row")
	x.ins("MOVQ R10, SI")
	x.ins("MOVQ R11, R8")
	x.ins("MOVQ Rounding_Gains(DI), DX")
	x.ins("MOVQ Rounding_Units(DI), CX")
	x.label("block")
	start()
	for n := range blockUnits {
		for part := range x.parts() {
			offset := (n*x.parts() + part) * x.vectorBytes()
			x.ins("VMOVUPS %d(SI), %s", offset, x.v(regX))
			x.ins("VMULPS %d(DX), %s, %[2]s", offset, x.v(regX))
			unit(n, part)
		}
		if n+1 < blockUnits {
			x.ins("CMPQ CX, $%d", n+1)
			x.ins("JEQ end")
		}
	}
	x.label("end")
	end()
	x.ins("ADDQ $%d, SI", 4*blockValues*blockUnits)
	x.ins("ADDQ $%d, DX", 4*blockValues*blockUnits)
	x.ins("ADDQ $%d, R8", 2*blockValues*blockUnits+2*recordIntegers)
	x.ins("ADDQ $Measured__size, BX")
	x.ins("SUBQ $%d, CX", blockUnits)
	x.ins("JGT block")
	x.ins("ADDQ Rounding_XStride(DI), R10")
	x.ins("ADDQ Rounding_OutStride(DI), R11")
	x.ins("DECQ R9")
	x.ins("JGT row")
	x.leave()
}

func (x x86) measureBlocks() {
	const lowHalves = regAbsolute + 1
	x.constant(regAbsolute, math.MaxInt32)
	x.constant(lowHalves, math.MaxUint16)
	x.eachRecord(func() {
		clearSizes(x)
	}, func(_, part int) {
		addToSizes(x, part)
	}, func() {
		x.foldRegister(opMax, regLargest)
		fold(x, opAdd, regSquares)
		x.ins("VMOVSS X%d, Measured_Sizes(BX)", regLargest)
		x.ins("VMOVSS X%d, Measured_Sizes+4(BX)", regSquares)
		if x.is512() {
			x.ins("VPTESTMD %s, %s, K1", x.v(lowHalves), x.v(regBits))
			x.ins("KMOVW K1, AX")
		} else {
			x.ins("XORL AX, AX")
			x.ins("VPTEST %s, %s", x.v(lowHalves), x.v(regBits))
			x.ins("SETNE AX")
		}
		x.ins("MOVL AX, Measured_Sizes+8(BX)")
	})
}

func (x x86) roundBlocks() {
	const factor, one, term, partners, integers = 2, 3, 4, 5, 6
	narrow := avx2(x.file)
	load(x, one, 1)
	x.ins("VMOVUPS winogradPartners<>(SB), Y%d", partners)
	x.eachRecord(func() {
		x.ins("VDIVSS Measured_Scale(BX), X%d, X%d", one, factor)
		x.ins("VBROADCASTSS X%d, %s", factor, x.v(factor))
		x.zero(term)
	}, func(n, part int) {
		x.op(opMul, regX, regX, factor)
		x.ins("VCVTPS2DQ %s, %s", x.v(regX), x.v(integers+part))
		switch {
		case x.is512():
			x.ins("VPMOVDW Z%d, Y%[1]d", integers)
		case part == 0:
			return
		default:
			x.packInOrder("VPACKSSDW", integers, integers, integers+1)
		}
		x.ins("VMOVUPS Y%d, %d(R8)", integers, recordIntegers+n*2*blockValues)
		x.ins("VPERMD Y%d, Y%d, Y%d", integers, partners, regX)
		x.ins("VPMADDWD Y%d, Y%d, Y%[2]d", integers, regX)
		x.ins("VPSUBD Y%d, Y%d, Y%[2]d", regX, term)
	}, func() {
		x.ins("VPAND winogradLanes<>(SB), Y%d, Y%[1]d", term)
		narrow.foldRegister(opAddIntegers, term)
		x.ins("VMOVSS X%d, (R8)", term)
		x.ins("MOVL $%d, AX", blockUnits)
		x.ins("CMPQ CX, AX")
		x.ins("CMOVQLT CX, AX")
		x.ins("SHLQ $5, AX")
		x.ins("MOVL Measured_Scale(BX), R12")
		x.ins("MOVL R12, %d(R8)(AX*1)", recordIntegers)
	})
}

// compressIntegers takes plain chunks that lie end to end. Coding.Turns counts the compact ones.
func (x x86) compressIntegers() {
	const ones, magnitude, code, exponent, factor, bytes, codes = 1, 2, 3, 4, 5, 6, 7
	const sevens, lowLengths, highLengths, powers = 8, 9, 10, 11
	words := func(name string, d, a, b int) { x.ins("%s %s, %s, %s", name, x.v(b), x.v(a), x.v(d)) }
	shift := func(name string, d, a, bits int) { x.ins("%s $%d, %s, %s", name, bits, x.v(a), x.v(d)) }
	x.arguments("Coding", "Plain", "SI", "Compact", "BX", "Turns", "CX")
	x.constant(ones, 0x00010001)
	x.constant(sevens, 0x80078007) // a shuffle clears the high byte
	for i := range 3 {
		x.broadcastTable(fmt.Sprintf("codingTables<>+%d(SB)", 16*i), lowLengths+i)
	}
	x.label("turn")
	x.ins("MOVQ BX, DX")
	x.ins("MOVL $%d, AX", turnChunks)
	x.label("chunk")
	x.zero(codes)
	for step := range 2 {
		x.zero(bytes)
		for column := range int16Columns {
			x.ins("VMOVUPS %d(SI), %s", (step*int16Columns+column)*x.vectorBytes(), x.v(code))
			x.ins("VPABSW %s, %s", x.v(code), x.v(magnitude))
			shift("VPSRLW", code, code, 15)
			shift("VPSLLW", code, code, 3)
			words("VPADDW", code, code, ones)
			// The bits above the low byte say how far to shift, and the bits that are lost are zeros.
			shift("VPSRLW", exponent, magnitude, 8)
			words("VPSHUFB", exponent, lowLengths, exponent)
			shift("VPSRLW", factor, magnitude, 12)
			words("VPSHUFB", factor, highLengths, factor)
			words("VPMAXUW", exponent, exponent, factor)
			words("VPADDW", code, code, exponent)
			words("VPSUBW", factor, sevens, exponent)
			words("VPSHUFB", factor, powers, factor)
			words("VPMULLW", magnitude, magnitude, factor)
			shift("VPSRLW", magnitude, magnitude, 7)
			shift("VPSLLW", magnitude, magnitude, 8*column)
			x.op(opOr, bytes, bytes, magnitude)
			shift("VPSLLW", code, code, 8*column+4*step)
			x.op(opOr, codes, codes, code)
		}
		x.ins("VMOVUPS %s, %d(DX)", x.v(bytes), step*x.vectorBytes())
	}
	x.ins("VMOVUPS %s, %d(DX)", x.v(codes), 2*x.vectorBytes())
	x.ins("ADDQ $%d, SI", 2*int16Columns*x.vectorBytes())
	x.ins("ADDQ Coding_ChunkStride(DI), DX")
	x.ins("DECL AX")
	x.ins("JNE chunk")
	x.ins("ADDQ Coding_TurnStride(DI), BX")
	x.ins("DECQ CX")
	x.ins("JGT turn")
	x.leave()
}
