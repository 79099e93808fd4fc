package main

// transpose turns 8 rows of 32-bit words into columns, four words at a time.
// With splitPairs, a word's two halves go to two rows of 16-bit values.
func (n neon) transpose(splitPairs bool) {
	const firstRow, stride, dst, wordsLeft = 1, 9, 10, 11
	const paired, low, high, half = 8, 16, 17, 18
	n.enter()
	n.field(firstRow, "strip_src")
	n.field(stride, "strip_srcStride")
	for row := 1; row < 8; row++ {
		n.add(firstRow+row, firstRow+row-1, stride)
	}
	n.field(dst, "strip_dst")
	n.field(stride, "strip_dstStride")
	n.field(wordsLeft, "strip_words")
	if splitPairs {
		n.ins("LSR $1, R%d", stride)
	}
	n.label("loop")
	for row := range 8 {
		n.access(loadQ, row, firstRow+row, 0)
		n.advance(firstRow+row, 16)
	}
	for row := 0; row < 8; row += 2 {
		n.three(trn1, paired+row, row, row+1)
		n.three(trn2, paired+row+1, row, row+1)
	}
	for word := range 4 {
		zip, from := [...]neonOp{zip1, zip2}[word/2], paired+word%2
		n.three(zip, low, from, from+2)
		n.three(zip, high, from+4, from+6)
		if splitPairs {
			n.three(uzp1, half, low, high)
			n.access(storeQ, half, dst, 0)
			n.add(dst, dst, stride)
			n.three(uzp2, half, low, high)
			n.access(storeQ, half, dst, 0)
		} else {
			n.access(storeQ, low, dst, 0)
			n.access(storeQ, high, dst, 16)
		}
		n.add(dst, dst, stride)
	}
	n.countDown(wordsLeft, 4)
	n.ins("BGT loop")
	n.ins("RET")
}

// convert runs body over the elements, eight at a time: from V1 to V0 and V1 when
// widening, and from V0 and V1 to V0 when narrowing.
func (n neon) convert(widening bool, body func()) {
	const wide, narrow, countLeft = 1, 2, 3
	src, dst := wide, narrow
	if widening {
		src, dst = narrow, wide
	}
	n.enter()
	n.field(src, "run_src")
	n.field(dst, "run_dst")
	n.field(countLeft, "run_count")
	n.label("loop")
	if widening {
		n.access(loadQ, 1, narrow, 0)
		body()
		n.access(storeQ, 0, wide, 0)
		n.access(storeQ, 1, wide, 16)
	} else {
		n.access(loadQ, 0, wide, 0)
		n.access(loadQ, 1, wide, 16)
		body()
		n.access(storeQ, 0, narrow, 0)
	}
	n.advance(wide, 32)
	n.advance(narrow, 16)
	n.countDown(countLeft, 8)
	n.ins("BGT loop")
	n.ins("RET")
}

func (n neon) widen(from weights) { n.convert(true, func() { n.widenHalves(from, 0, 1) }) }

func (n neon) narrow(to weights) {
	if to == weightsF16 {
		n.convert(false, func() {
			n.two(fcvtn, 0, 0)
			n.two(fcvtn2, 0, 1)
		})
		return
	}
	const rounded, isNumber, one, almostHalf, quiet = 2, 3, 4, 5, 6
	n.findConstants()
	n.constant(one, 1)
	n.constant(almostHalf, 0x7fff)
	n.constant(quiet, quietNaNBit)
	n.convert(false, func() {
		// Add just under half a unit, and one more if the kept part is odd. NaNs are only made quiet.
		for v := range 2 {
			n.two(ushr16, rounded, v)
			n.three(and, rounded, rounded, one)
			n.three(addInts, rounded, rounded, almostHalf)
			n.three(addInts, rounded, rounded, v)
			n.three(fcmeq, isNumber, v, v)
			n.three(orr, v, v, quiet)
			n.three(bit, v, rounded, isNumber)
		}
		n.three(uzp2, 0, 0, 1)
	})
}
