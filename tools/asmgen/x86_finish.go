package main

// finish writes the last step over a block of sums: add y if asked, apply the
// activation, store. A row's last partial vector is read and written under a mask.
//
//	SI, R8   a row of sums, and the stride     R10  rows left
//	DX, R9   a row of y, and the stride        R11  bytes in a row's whole vectors
//	AX       the offset in the row             CX   columns after those
func (x x86) finish(activation func(vectorUnit)) {
	const addend, mask = 8, 9
	x.finishingArguments()
	x.ins("MOVQ CX, R11")
	x.ins("ANDQ $%d, CX", x.lanes-1)
	x.ins("SUBQ CX, R11")
	x.ins("SHLQ $2, R11")
	masked := "VMASKMOVPS %s, " + x.v(mask) + ", %s"
	maskedLoad := masked
	if x.is512() {
		masked, maskedLoad = "VMOVUPS %s, K1, %s", "VMOVUPS.Z %s, K1, %s"
		x.maskFirstLanes()
	} else {
		x.ins("MOVQ $0x0706050403020100, AX")
		x.ins("VMOVQ AX, X0")
		x.ins("VPMOVZXBD X0, Y0")
		x.ins("VMOVQ CX, X1")
		x.ins("VPBROADCASTD X1, Y1")
		x.ins("VPCMPGTD Y0, Y1, %s", x.v(mask))
	}
	vector := func(load, store, label string) {
		x.ins(load, "(SI)(AX*1)", x.v(regX))
		x.ins("CMPB finishing_Accumulate(DI), $0")
		x.ins("JEQ %s", label)
		x.ins(load, "(DX)(AX*1)", x.v(addend))
		x.op(opAdd, regX, regX, addend)
		x.label(label)
		activation(x)
		x.ins(store, x.v(regX), "(DX)(AX*1)")
	}

	wholeVectors := func() {
		x.finishInterleaved(activation, mask)
		x.ins("CMPQ AX, R11")
		x.ins("JGE edge")
		x.label("whole")
		vector("VMOVUPS %s, %s", "VMOVUPS %s, %s", "activate")
		x.ins("ADDQ $%d, AX", x.vectorBytes())
		x.ins("CMPQ AX, R11")
		x.ins("JLT whole")
	}
	x.finishRows(wholeVectors, func() { vector(maskedLoad, masked, "activateEdge") })
}

func (x x86) loadSlope(d int) { x.ins("VBROADCASTSS finishing_Slope(DI), %s", x.v(d)) }

func (x x86) finishingArguments() {
	x.arguments("finishing", "Sums", "SI", "SumsStride", "R8", "Y", "DX", "YStride", "R9", "Rows", "R10", "Cols", "CX")
}

// finishRows writes the loop over the rows, around a row's whole vectors and its last partial one.
func (x x86) finishRows(wholeVectors, partialVector func()) {
	x.label("row")
	x.ins("XORL AX, AX")
	wholeVectors()
	x.label("edge")
	x.ins("TESTQ CX, CX")
	x.ins("JEQ next")
	partialVector()
	x.label("next")
	x.ins("ADDQ R8, SI")
	x.ins("ADDQ R9, DX")
	x.ins("DECQ R10")
	x.ins("JNE row")
	x.leave()
}

// whileVectorsFit runs body for as long as the row has so many more bytes of y, and then jumps to a label.
func (x x86) whileVectorsFit(name string, bytes int, after string, body func()) {
	x.label(name)
	x.ins("LEAQ %d(AX), BX", bytes)
	x.ins("CMPQ BX, R11")
	x.ins("JGT %s", after)
	body()
	x.ins("MOVQ BX, AX")
	x.ins("JMP %s", name)
}

// maskFirstLanes sets K1 for the first CX lanes.
func (x x86) maskFirstLanes() {
	x.ins("MOVL $1, AX")
	x.ins("SHLL CX, AX")
	x.ins("DECL AX")
	x.ins("KMOVW AX, K1")
}

// finishInterleaved takes several vectors of a row at a time, for as long as there are so many.
func (x x86) finishInterleaved(activation func(vectorUnit), mask int) {
	loop := func(name string, accumulates bool) {
		vector := func(nth int) {
			offset := nth * x.vectorBytes()
			x.ins("VMOVUPS %d(SI)(AX*1), %s", offset, x.v(regX))
			if accumulates {
				x.ins("VADDPS %d(DX)(AX*1), %s, %[2]s", offset, x.v(regX))
			}
			activation(x)
			x.ins("VMOVUPS %s, %d(DX)(AX*1)", x.v(regX), offset)
		}
		kept := []int{mask}
		copies := x.copiesThatFit(kept, vector)
		x.whileVectorsFit(name, copies*x.vectorBytes(), "singly", func() { x.interleave(copies, kept, vector) })
	}
	x.ins("CMPB finishing_Accumulate(DI), $0")
	x.ins("JEQ overwrite")
	loop("accumulate", true)
	loop("overwrite", false)
	x.label("singly")
}
