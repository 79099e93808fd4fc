package main

// The row routines' general registers: the rows of Y, A, B and C, and then
//
//	AX  the offset in them    CX  the bytes in a row    BX  rows left
var pointerRegisters = [...]string{"R8", "R9", "R10", "R11"}

func (x x86) parts() int { return blockValues / x.lanes }

func (x x86) eachRow(body func()) {
	x.arguments("Args", "Count", "CX", "Rows", "BX")
	x.ins("SHLQ $2, CX")
	for p, register := range pointerRegisters {
		x.ins("MOVQ %s(DI), %s", pointer(p).field(), register)
	}
	x.label("row")
	body()
	for p, register := range pointerRegisters {
		x.ins("ADDQ %sStride(DI), %s", pointer(p).field(), register)
	}
	x.ins("DECQ BX")
	x.ins("JGT row")
	x.leave()
}

func (x x86) sweep(body func(part int)) {
	x.ins("XORL AX, AX")
	x.sweepRest(body)
}

func (x x86) sweepInterleaved(kept []int, body func(part int)) {
	loop, rest, done := x.newLabel(), x.newLabel(), x.newLabel()
	copies := x.copiesThatFit(kept, body)
	x.ins("XORL AX, AX")
	x.label(loop)
	x.ins("LEAQ %d(AX), DX", copies*x.vectorBytes())
	x.ins("CMPQ DX, CX")
	x.ins("JGT %s", rest)
	x.interleave(copies, kept, body)
	x.ins("MOVQ DX, AX")
	x.ins("JMP %s", loop)
	x.label(rest)
	x.ins("CMPQ AX, CX")
	x.ins("JGE %s", done)
	x.sweepRest(body)
	x.label(done)
}

// sweepRest goes on from the block at AX.
func (x x86) sweepRest(body func(part int)) {
	loop := x.newLabel()
	x.label(loop)
	for part := range x.parts() {
		body(part)
	}
	x.ins("ADDQ $%d, AX", 4*blockValues)
	x.ins("CMPQ AX, CX")
	x.ins("JLT %s", loop)
}

func (x x86) loadPart(d int, from pointer, part int) {
	x.ins("VMOVUPS %d(%s)(AX*1), %s", part*x.vectorBytes(), pointerRegisters[from], x.v(d))
}

func (x x86) storePart(to pointer, part, v int) {
	x.ins("VMOVUPS %s, %d(%s)(AX*1)", x.v(v), part*x.vectorBytes(), pointerRegisters[to])
}

func (x x86) prefetchPart(p pointer) { x.ins("PREFETCHT0 (%s)(AX*1)", pointerRegisters[p]) }

func (x x86) prefetchAhead() {
	x.ins("MOVQ Args_Ahead(DI), DX")
	x.ins("ADDQ AX, DX")
	x.ins("PREFETCHT0 (%s)(DX*1)", pointerRegisters[toA])
}

func (x x86) loadFirst(d int, from pointer) {
	x.ins("VBROADCASTSS (%s), %s", pointerRegisters[from], x.v(d))
}

func (x x86) storeFirst(to pointer, v int) { x.ins("VMOVSS X%d, (%s)", v, pointerRegisters[to]) }

func (x x86) parameter(d, n int) { x.ins("VBROADCASTSS Args_P+%d(DI), %s", 4*n, x.v(d)) }

// foldRegister swaps halves, so that every lane ends with the same result.
func (x x86) foldRegister(op vectorOp, v int) {
	swaps := []string{"VPERM2F128 $1, %s, %[1]s, %s"}
	if x.is512() {
		swaps = []string{"VSHUFF32X4 $0x4e, %s, %[1]s, %s", "VSHUFF32X4 $0xb1, %s, %[1]s, %s"}
	}
	for _, swap := range append(swaps, "VPERMILPS $0x4e, %s, %s", "VPERMILPS $0xb1, %s, %s") {
		x.ins(swap, x.v(v), x.v(regX))
		x.op(op, v, v, regX)
	}
}

func (x x86) swapPairs(d, a int) { x.ins("VPERMILPS $0xb1, %s, %s", x.v(a), x.v(d)) }
