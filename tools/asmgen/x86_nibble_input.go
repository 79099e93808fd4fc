package main

import "math"

// roundInputs writes the routine that rounds x to bytes, a group at a time. It is AVX2 on every x86 CPU.
func (x x86) roundInputs() {
	const (
		vectors = nibbleGroup / 8
		folded  = vectors + iota
		other
		absolute
		one
	)
	fold := func(name string) {
		for _, swap := range []string{"VPERM2I128 $1, %s, %[1]s, %s", "VPSHUFD $0x4e, %s, %s",
			"VPSHUFD $0xb1, %s, %s"} {
			x.ins(swap, x.v(folded), x.v(other))
			x.ins("%s %s, %s, %[3]s", name, x.v(other), x.v(folded))
		}
	}
	x.arguments("Rounding", "Dst", "BX", "X", "SI", "Gains", "DX", "Blocks", "CX")
	x.constant(absolute, math.MaxInt32)
	load(x, one, 1)
	x.label("block")
	for group := range 2 {
		x.ins("VPXOR %s, %[1]s, %[1]s", x.v(folded))
		for v := range vectors {
			offset := (group*vectors + v) * x.vectorBytes()
			x.ins("VMOVUPS %d(SI), %s", offset, x.v(v))
			x.ins("VMULPS %d(DX), %s, %[2]s", offset, x.v(v))
			x.op(opAnd, other, v, absolute)
			x.op(opMax, folded, folded, other)
		}
		fold("VMAXPS")
		with(x, opMul, folded, folded, 1.0/math.MaxInt8)
		with(x, opAdd, folded, folded, 1e-30)
		x.ins("VMOVSS X%d, Input_Scales+%d(BX)", folded, 4*group)
		x.op(opDiv, other, one, folded)
		x.ins("VPXOR %s, %[1]s, %[1]s", x.v(folded))
		for v := range vectors {
			x.op(opMul, v, v, other)
			x.ins("VCVTPS2DQ %s, %[1]s", x.v(v))
			x.ins("VPSUBD %s, %s, %[2]s", x.v(v), x.v(folded))
		}
		fold("VPADDD")
		x.shiftLeft(folded, folded, 3) // times the nibble that stands for 0
		x.ins("VMOVSS X%d, Input_Offsets+%d(BX)", folded, 4*group)
		x.packInOrder("VPACKSSDW", 0, 0, 1)
		x.packInOrder("VPACKSSDW", 2, 2, 3)
		x.packInOrder("VPACKSSWB", 0, 0, 2)
		x.ins("VMOVUPS Y0, Input_Values+%d(BX)", group*nibbleGroup)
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
