package main

// x86Tile writes one GEMM routine. Its general registers:
//
//	SI, R9    rows 0 and 3 of x        R8        x's row stride
//	BX        the first panel          R10, R11  one and three panel strides
//	DX        the prefetch cursor      R12, R13  one and three of its steps
//	CX        steps of k left          AX, R14   a row of sums, and its stride
//
// The sums take the lowest vector registers, then come the operands.
type x86Tile struct {
	x x86
	tile
}

func (x x86) tile(t tile) { x86Tile{x, t}.write() }

func (t x86Tile) sum(row, column int) int { return row*t.across() + column }

// operand returns the nth register that holds no sum.
func (t x86Tile) operand(n int) int { return t.rows*t.across() + n }

// highHalves is the register with the mask that widens the second bfloat16 of a pair.
func (t x86Tile) highHalves() int { return t.x.registers - 1 }

func (t x86Tile) write() {
	x, unroll := t.x, t.unroll()
	x.arguments("Tile", "X", "SI", "XStride", "R8", "W", "BX", "Steps", "CX")
	if t.rows > 3 {
		x.ins("LEAQ (R8)(R8*2), R9")
		x.ins("ADDQ SI, R9")
	}
	if t.panels > 1 {
		x.ins("MOVQ Tile_PanelStride(DI), R10")
		x.ins("LEAQ (R10)(R10*2), R11")
	} else {
		x.ins("MOVQ Tile_Ahead(DI), DX")
		x.ins("MOVQ Tile_AheadStep(DI), R12")
		x.ins("LEAQ (R12)(R12*2), R13")
	}
	if t.weights == weightsBF16 {
		x.constant(t.highHalves(), 0xffff0000)
	}
	t.eachSum("Start", "VMOVUPS %[2]d(AX), %[1]s")

	x.ins("SUBQ $%d, CX", unroll)
	x.ins("JLT tail")
	x.ins("PCALIGN $32")
	x.label("loop")
	for k := range unroll {
		t.prefetch(k)
		t.step(k)
	}
	x.ins("ADDQ $%d, BX", unroll*t.stepBytes())
	x.ins("ADDQ $%d, SI", unroll*4)
	if t.rows > 3 {
		x.ins("ADDQ $%d, R9", unroll*4)
	}
	x.ins("SUBQ $%d, CX", unroll)
	x.ins("JGE loop")

	x.label("tail")
	for k := range unroll - 1 {
		x.ins("CMPQ CX, $%d", k-unroll)
		x.ins("JEQ store")
		t.step(k)
	}
	x.label("store")
	t.eachSum("Out", "VMOVUPS %[1]s, %[2]d(AX)")
	x.leave()
}

// eachSum moves every sum from or to the rows that the named field points to.
func (t x86Tile) eachSum(field, move string) {
	t.x.ins("MOVQ Tile_%s(DI), AX", field)
	t.x.ins("MOVQ Tile_%sStride(DI), R14", field)
	for row := range t.rows {
		if row > 0 {
			t.x.ins("ADDQ R14, AX")
		}
		for column := range t.across() {
			t.x.ins(move, t.x.v(t.sum(row, column)), column*t.x.vectorBytes())
		}
	}
}

// prefetch issues step k's share of the turn's prefetches.
func (t x86Tile) prefetch(k int) {
	lines, unroll := t.prefetches(), t.unroll()
	for line := k * lines / unroll; line < (k+1)*lines/unroll; line++ {
		if t.panels > 1 {
			for panel := range t.panels {
				t.x.ins("PREFETCHT0 %s", nth(panel, streamDistance+64*line, "BX", "R10", "R11"))
			}
			continue
		}
		t.x.ins("PREFETCHT1 %s", nth(line%4, 0, "DX", "R12", "R13"))
		if line%4 == 3 || line == lines-1 {
			t.x.ins("LEAQ (DX)(R12*%d), DX", line%4+1)
		}
	}
}

// step adds the products of one k. The side with fewer values stays in
// registers while the other passes through one.
func (t x86Tile) step(k int) {
	if t.rows == 1 && t.weights == weightsF32 {
		// Each weight is used once, so the FMA loads it: half the instructions.
		t.broadcast(t.operand(0), 0, k)
		for column := range t.across() {
			weights := t.weightsAt(column, k*t.stepBytes(), t.x.vectorBytes())
			t.x.ins("VFMADD231PS %s, %s, %s", weights, t.x.v(t.operand(0)), t.x.v(t.sum(0, column)))
		}
		return
	}
	if t.rows < t.across() && t.panels > 1 {
		for row := range t.rows {
			t.broadcast(t.operand(row), row, k)
		}
		for column := range t.across() {
			w := t.operand(t.rows)
			t.loadWeights(w, column, k)
			for row := range t.rows {
				t.multiply(t.sum(row, column), w, t.operand(row))
			}
		}
		return
	}
	for column := range t.across() {
		t.loadWeights(t.operand(column), column, k)
	}
	for row := range t.rows {
		value := t.operand(t.across())
		t.broadcast(value, row, k)
		for column := range t.across() {
			t.multiply(t.sum(row, column), t.operand(column), value)
		}
	}
}

func (t x86Tile) broadcast(d, row, k int) {
	base := [...]string{"SI", "R9"}[row/3]
	t.x.ins("VBROADCASTSS %s, %s", nth(row%3, 4*k, base, "R8", ""), t.x.v(d))
}

func (t x86Tile) multiply(sum, w, value int) {
	if t.weights == weightsDot {
		t.x.dotBF16(sum, w, value)
	} else {
		t.x.op(opMulAdd, sum, w, value)
	}
}

// weightsAt addresses a column's weights, which take size bytes, in the step at the given offset.
func (t x86Tile) weightsAt(column, offset, size int) string {
	return nth(column/t.vectors, offset+column%t.vectors*size, "BX", "R10", "R11")
}

func (t x86Tile) loadWeights(d, column, k int) {
	x := t.x
	switch t.weights {
	case weightsF16:
		x.ins("VCVTPH2PS %s, %s", t.weightsAt(column, k*t.stepBytes(), x.vectorBytes()/2), x.v(d))
	case weightsBF16:
		// Each 32-bit lane holds an even k in its low half and the next k in its high half.
		pairs := t.weightsAt(column, (k&^1)*t.stepBytes(), x.vectorBytes())
		if t.spareForMask() && k%2 == 1 {
			x.ins("%s %s, %s, %s", x.and(), pairs, x.v(t.highHalves()), x.v(d))
			return
		}
		x.ins("VMOVUPS %s, %s", pairs, x.v(d))
		if k%2 == 1 {
			x.ins("VPSRLD $16, %s, %[1]s", x.v(d))
		}
		x.shiftLeft(d, d, 16)
	default:
		x.ins("VMOVUPS %s, %s", t.weightsAt(column, k*t.stepBytes(), x.vectorBytes()), x.v(d))
	}
}

// spareForMask reports whether the sums and operands leave a register for highHalves.
func (t x86Tile) spareForMask() bool {
	return t.panels == 1 || t.operand(t.rows) < t.highHalves()
}
