package main

import "github.com/packmul/packmul/internal/engine/tuning"

// The routines here move and convert data. Memory bounds them, so AVX-512 uses these AVX2 ones too.

func (x x86) movers() []mover {
	if x.is512() {
		return nil
	}
	return append(commonMovers(x), mover{"Interleave", "Spread", x.spreadPairs})
}

// transpose turns 8 rows of 32-bit words into columns. With splitPairs, a word's two halves go to two rows of 16-bit values.
//
//	SI, R10  rows 0 and 4       R8, R9  one and three source strides
//	DX       the turn           R11     its stride
//	AX       the chunk          R13     its stride, and R12 that of its halves
//	BX, R14  the same two for prefetching
func (x x86) transpose(splitPairs bool) {
	x.arguments("Strip", "Src", "SI", "SrcStride", "R8", "Dst", "DX", "TurnStride", "R11", "ChunkStride", "R13", "Words", "CX", "Ahead", "BX")
	x.ins("LEAQ (R8)(R8*2), R9")
	x.ins("LEAQ (SI)(R8*4), R10")
	if splitPairs {
		x.ins("MOVQ Strip_HalfStride(DI), R12")
		x.ins("VBROADCASTI128 evenThenOdd<>(SB), Y8")
	}
	x.label("loop")
	// The next strip's rows are too short for the hardware to prefetch.
	for _, rows := range []string{"SI", "R10"} {
		x.ins("LEAQ (%s)(R8*8), AX", rows)
		for row := range 4 {
			x.ins("PREFETCHT1 %s", inRow(row, 0, "AX"))
		}
	}
	x.ins("MOVQ DX, AX")
	x.ins("MOVQ BX, R14")
	for word := 0; word < x.streams; word += 4 {
		x.transposeFour(4*word, splitPairs)
	}
	x.ins("ADDQ R11, DX")
	x.ins("ADDQ $%d, BX", x.vectorBytes())
	x.ins("ADDQ $%d, SI", 4*x.streams)
	x.ins("ADDQ $%d, R10", 4*x.streams)
	x.ins("SUBQ $%d, CX", x.streams)
	x.ins("JGT loop")
	x.leave()
	if splitPairs {
		x.data("evenThenOdd", []uint64{0x0d0c090805040100, 0x0f0e0b0a07060302})
	}
}

// loadQuarters loads four words of each of eight rows, and does the first half of transposing them.
// It uses four registers from raw on, and leaves four from paired on for pickWord.
func (x x86) loadQuarters(raw, paired int, address func(row int) string) {
	for row := range 4 {
		x.ins("VMOVUPS %s, X%d", address(row), raw+row)
		x.ins("VINSERTF128 $1, %s, Y%d, Y%[2]d", address(row+4), raw+row)
	}
	for i := range 4 {
		x.ins("VUNPCK%cPS Y%d, Y%d, Y%d", "LH"[i%2], raw+i/2*2+1, raw+i/2*2, paired+i)
	}
}

// pickWord leaves one of the four words of all eight rows in d.
func (x x86) pickWord(d, paired, word int) {
	x.ins("VUNPCK%cPD Y%d, Y%d, Y%d", "LH"[word%2], paired+2+word/2, paired+word/2, d)
}

// transposeFour moves the four words at an offset in each row.
func (x x86) transposeFour(offset int, splitPairs bool) {
	x.loadQuarters(0, 4, func(row int) string { return inRow(row%4, offset, [...]string{"SI", "R10"}[row/4]) })
	for word := range 4 {
		x.pickWord(0, 4, word)
		if splitPairs {
			x.ins("VPSHUFB Y8, Y0, Y0")
			x.ins("VPERMQ $0xd8, Y0, Y0")
			x.ins("VMOVUPS X0, (AX)")
			x.ins("VEXTRACTI128 $1, Y0, (AX)(R12*1)")
		} else {
			x.ins("VMOVUPS Y0, (AX)")
		}
		x.ins("PREFETCHT0 (R14)")
		x.ins("ADDQ R13, AX")
		x.ins("ADDQ R13, R14")
	}
}

// convert runs body over the elements, eight at a time, from SI to DX.
func (x x86) convert(srcSize, dstSize int, body func(), atEnd ...string) {
	x.arguments("run", "src", "SI", "dst", "DX", "count", "CX")
	x.label("loop")
	body()
	x.ins("ADDQ $%d, SI", 8*srcSize)
	x.ins("ADDQ $%d, DX", 8*dstSize)
	x.ins("SUBQ $8, CX")
	x.ins("JGT loop")
	for _, instruction := range atEnd {
		x.ins("%s", instruction)
	}
	x.leave()
}

// loadAsFloats fills a register with adjacent values of any type, as float32.
func (x x86) loadAsFloats(d int, address string, from weights) {
	switch from {
	case weightsF32:
		x.ins("VMOVUPS %s, %s", address, x.v(d))
	case weightsF16:
		x.ins("VCVTPH2PS %s, %s", address, x.v(d))
	default:
		x.ins("VPMOVZXWD %s, %s", address, x.v(d))
		x.shiftLeft(d, d, 16)
	}
}

func (x x86) widen(from weights) {
	x.convert(2, 4, func() {
		x.ins("PREFETCHT0 %d(SI)", tuning.RunAhead)
		x.loadAsFloats(0, "(SI)", from)
		x.ins("VMOVUPS Y0, (DX)")
	})
}

func (x x86) narrow(to weights) {
	if to == weightsF16 {
		x.convert(4, 2, func() {
			x.ins("VMOVUPS (SI), Y0")
			x.ins("VCVTPS2PH $0, Y0, (DX)")
		})
		return
	}
	x.constant(4, 1)
	x.constant(5, 0x7fff)
	x.constant(6, quietNaNBit)
	x.convert(4, 2, func() {
		// Add just under half a unit, and one more if the kept part is odd. NaNs are only made quiet.
		x.ins("VMOVUPS (SI), Y0")
		x.ins("VPSRLD $16, Y0, Y1")
		x.ins("VPAND Y4, Y1, Y1")
		x.ins("VPADDD Y5, Y1, Y1")
		x.ins("VPADDD Y0, Y1, Y1")
		x.ins("VCMPPS $3, Y0, Y0, Y2")
		x.ins("VPOR Y6, Y0, Y0")
		x.ins("VBLENDVPS Y2, Y0, Y1, Y0")
		x.ins("VPSRLD $16, Y0, Y0")
		x.ins("VEXTRACTI128 $1, Y0, X1")
		x.ins("VPACKUSDW X1, X0, X0")
		x.ins("VMOVUPS X0, (DX)")
	})
}

// truncate keeps the high halves of float32 values, and gathers the bits of their low halves.
func (x x86) truncate() {
	x.ins("VPXOR Y2, Y2, Y2")
	x.convert(4, 2, func() {
		x.ins("VMOVUPS (SI), Y0")
		x.ins("VPOR Y0, Y2, Y2")
		x.ins("VPSRLD $16, Y0, Y0")
		x.ins("VEXTRACTI128 $1, Y0, X1")
		x.ins("VPACKUSDW X1, X0, X0")
		x.ins("VMOVUPS X0, (DX)")
	}, "VMOVUPS Y2, run_seen(DI)")
}

// eachPiece runs body for each 32 bytes at SI, which go to AX and are written as so many bytes.
func (x x86) eachPiece(written int, body func()) {
	x.arguments("Spread", "Src", "SI", "Dst", "DX", "Pieces", "CX", "Ahead", "R8", "Second", "R9")
	x.label("piece")
	x.ins("MOVQ DX, AX")
	x.ins("MOVQ Spread_Bytes(DI), BX")
	x.label("vector")
	x.ins("PREFETCHT0 (SI)(R8*1)")
	x.ins("VMOVUPS (SI), Y0")
	body()
	x.ins("ADDQ $32, SI")
	x.ins("ADDQ $%d, AX", written)
	x.ins("SUBQ $32, BX")
	x.ins("JGT vector")
	x.ins("ADDQ Spread_DstStride(DI), DX")
	x.ins("DECQ CX")
	x.ins("JGT piece")
	x.leave()
}

func (x x86) spread() { x.eachPiece(32, func() { x.ins("VMOVUPS Y0, (AX)") }) }

// spreadPairs interleaves the 16-bit values of two runs.
func (x x86) spreadPairs() {
	x.eachPiece(64, func() {
		x.ins("LEAQ (SI)(R9*1), R10")
		x.ins("PREFETCHT0 (R10)(R8*1)")
		x.ins("VPERMQ $0xd8, Y0, Y0")
		x.ins("VPERMQ $0xd8, (R10), Y1")
		x.ins("VPUNPCKLWD Y1, Y0, Y2")
		x.ins("VPUNPCKHWD Y1, Y0, Y3")
		x.ins("VMOVUPS Y2, (AX)")
		x.ins("VMOVUPS Y3, 32(AX)")
	})
}

const quietNaNBit = 1 << 22
