package main

// The routines here move and convert data. Memory bounds them, so AVX-512 uses these AVX2 ones too.

// transpose turns 8 rows of 32-bit words into columns, and deals those among the streams.
// With splitPairs, a word's two halves go to two rows of 16-bit values.
//
//	SI, R10  rows 0 and 4                R8, R9  one and three source strides
//	DX       the first stream's cursor   R11     its stride, and R12 half of that
//	AX       the next stream's cursor    R13     the stride between streams
//	BX, R14  the same two for prefetching
func (x x86) transpose(splitPairs bool) {
	x.arguments("strip", "src", "SI", "srcStride", "R8", "dst", "DX", "dstStride", "R11", "streamStride", "R13", "words", "CX")
	x.ins("MOVQ strip_ahead(DI), BX")
	x.ins("LEAQ (R8)(R8*2), R9")
	x.ins("LEAQ (SI)(R8*4), R10")
	if splitPairs {
		x.ins("MOVQ R11, R12")
		x.ins("SHRQ $1, R12")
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

// transposeFour moves the four words at an offset in each row.
func (x x86) transposeFour(offset int, splitPairs bool) {
	for row := range 4 {
		x.ins("VMOVUPS %s, X%d", inRow(row, offset, "SI"), row)
		x.ins("VINSERTF128 $1, %s, Y%d, Y%[2]d", inRow(row, offset, "R10"), row)
	}
	x.ins("VUNPCKLPS Y1, Y0, Y4")
	x.ins("VUNPCKHPS Y1, Y0, Y5")
	x.ins("VUNPCKLPS Y3, Y2, Y6")
	x.ins("VUNPCKHPS Y3, Y2, Y7")
	for word := range 4 {
		x.ins("VUNPCK%cPD Y%d, Y%d, Y0", "LH"[word%2], 6+word/2, 4+word/2)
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
func (x x86) convert(srcSize, dstSize int, body func()) {
	x.arguments("run", "src", "SI", "dst", "DX", "count", "CX")
	x.label("loop")
	body()
	x.ins("ADDQ $%d, SI", 8*srcSize)
	x.ins("ADDQ $%d, DX", 8*dstSize)
	x.ins("SUBQ $8, CX")
	x.ins("JGT loop")
	x.leave()
}

func (x x86) widen(from weights) {
	x.convert(2, 4, func() {
		if from == weightsF16 {
			x.ins("VCVTPH2PS (SI), Y0")
		} else {
			x.ins("VPMOVZXWD (SI), Y0")
			x.shiftLeft(0, 0, 16)
		}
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

const quietNaNBit = 1 << 22
