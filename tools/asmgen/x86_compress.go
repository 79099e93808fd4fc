package main

// compress writes the encoder, which kernel.Coding describes.
//
//	SI  plain words    DX, AX  the turn and its chunk    BX  the flags    CX, R9  turns and chunks left
func (x x86) compress(t tile) {
	const low, high, first, second, codes, firstCodes = 0, 1, 2, 3, 4, 5
	const lowBytes, magnitudes, lastPlace, signCode, ones, floor, codeOf, table = 8, 9, 10, 11, 12, 13, 14, 15
	do := func(name string, d, a, b int) { x.ins("%s %s, %s, %s", name, x.v(b), x.v(a), x.v(d)) }
	shiftRight := func(d, a, bits int) { x.ins("VPSRLW $%d, %s, %s", bits, x.v(a), x.v(d)) }
	x.arguments("Coding", "Plain", "SI", "Compact", "DX", "Escaped", "BX", "Turns", "CX")
	for i, bits := range []uint32{0x00ff00ff, 0x7f7f7f7f, 0x0f0f0f0f, 0x08080808, 0x01010101} {
		x.constant(lowBytes+i, bits)
	}
	x.broadcastTable("Coding_Floor(DI)", floor)
	x.broadcastTable("Coding_CodeOf(DI)", codeOf)
	x.broadcastTable("Coding_Table(DI)", table)
	x.label("turn")
	x.ins("MOVQ DX, AX")
	x.ins("MOVL $%d, R9", turnChunks)
	x.label("chunk")
	for unit := range t.vectors / 2 {
		for i, words := range []int{first, second} {
			x.ins("VMOVUPS %d(SI), %s", (2*unit+i)*x.vectorBytes(), x.v(words))
			do(x.and(), low+i, words, lowBytes)
			shiftRight(words, words, 8)
		}
		do("VPACKUSWB", low, low, high)
		x.ins("VMOVUPS %s, %d(AX)", x.v(low), unit*x.vectorBytes())
		do("VPACKUSWB", high, first, second)

		do(x.and(), codes, high, magnitudes)
		do("VPSUBUSB", codes, codes, floor)
		do("VPMINUB", codes, codes, lastPlace)
		do("VPSHUFB", codes, codeOf, codes)
		shiftRight(first, high, 4)
		do(x.and(), first, first, signCode)
		do(x.bitwise("VPOR"), codes, codes, first)

		do("VPSHUFB", first, table, codes)
		do(x.bitwise("VPXOR"), first, first, high)
		do("VPMINUB", first, first, ones)
		x.ins("VMOVUPS %s, %d(BX)", x.v(first), unit*x.vectorBytes())
		if x.is512() && unit == 0 {
			x.ins("VMOVUPS %s, %s", x.v(codes), x.v(firstCodes))
		}
	}
	if x.is512() {
		x.shiftLeft(codes, codes, 4)
		do("VPORD", codes, codes, firstCodes)
		x.ins("VMOVUPS %s, %d(AX)", x.v(codes), 2*t.panelWidth())
	} else {
		x.ins("VEXTRACTI128 $1, Y%d, X%d", codes, first)
		x.ins("VPSLLD $4, X%d, X%[1]d", first)
		x.ins("VPOR X%d, X%d, X%[2]d", first, codes)
		x.ins("VMOVUPS X%d, %d(AX)", codes, 2*t.panelWidth())
	}
	x.ins("ADDQ $%d, SI", t.plainChunkBytes())
	x.ins("ADDQ $%d, BX", 2*t.panelWidth())
	x.ins("ADDQ Coding_ChunkStride(DI), AX")
	x.ins("DECL R9")
	x.ins("JNE chunk")
	x.ins("ADDQ Coding_TurnStride(DI), DX")
	x.ins("DECQ CX")
	x.ins("JNE turn")
	x.leave()
	if !x.is512() {
		const nibbles, halves, byFour = 0x0f0f0f0f0f0f0f0f, 0xffff0000ffff0000, 0x0000000400000004
		x.data("compactMasks", []uint64{nibbles, nibbles, nibbles, nibbles, halves, halves, halves, halves, 0, 0, byFour, byFour})
	}
}
