package main

import "math"

// roundInputs writes the routine that rounds x to bytes, a group at a time. It is AVX2 on every x86 CPU.
func (x x86) roundInputs() {
	const (
		vectors = nibbleGroup / 8
		first   = regX + 1 // of them
		folded  = first + vectors + iota
		other
		absolute
		one
	)
	x.arguments("Rounding", "Dst", "BX", "X", "SI", "Gains", "DX", "Blocks", "CX")
	x.constant(absolute, math.MaxInt32)
	load(x, one, 1)
	x.label("block")
	for group := range 2 {
		x.zero(folded)
		for v := range vectors {
			offset := (group*vectors + v) * x.vectorBytes()
			x.ins("VMOVUPS %d(SI), %s", offset, x.v(first+v))
			x.ins("VMULPS %d(DX), %s, %[2]s", offset, x.v(first+v))
			x.op(opAnd, other, first+v, absolute)
			x.op(opMax, folded, folded, other)
		}
		x.foldRegister(opMax, folded)
		with(x, opMul, folded, folded, 1.0/math.MaxInt8)
		with(x, opAdd, folded, folded, 1e-30)
		x.ins("VMOVSS X%d, Input_Scales+%d(BX)", folded, 4*group)
		x.op(opDiv, other, one, folded)
		x.zero(folded)
		for v := range vectors {
			x.op(opMul, first+v, first+v, other)
			x.ins("VCVTPS2DQ %s, %[1]s", x.v(first+v))
			x.ins("VPSUBD %s, %s, %[2]s", x.v(first+v), x.v(folded))
		}
		x.foldRegister(opAddIntegers, folded)
		x.shiftLeft(folded, folded, 3) // times the nibble that stands for 0
		x.ins("VMOVSS X%d, Input_Offsets+%d(BX)", folded, 4*group)
		x.packInOrder("VPACKSSDW", first, first, first+1)
		x.packInOrder("VPACKSSDW", first+2, first+2, first+3)
		x.packInOrder("VPACKSSWB", first, first, first+2)
		x.ins("VMOVUPS %s, Input_Values+%d(BX)", x.v(first), group*nibbleGroup)
	}
	x.ins("ADDQ $%d, SI", 2*4*nibbleGroup)
	x.ins("ADDQ $%d, DX", 2*4*nibbleGroup)
	x.ins("ADDQ $Input__size, BX")
	x.ins("DECQ CX")
	x.ins("JGT block")
	x.leave()
}

// packInOrder narrows a's lanes and then b's into d, on AVX2.
func (x x86) packInOrder(pack string, d, a, b int) {
	x.ins("%s %s, %s, %s", pack, x.v(b), x.v(a), x.v(d))
	x.ins("VPERMQ $0xd8, %s, %[1]s", x.v(d))
}
