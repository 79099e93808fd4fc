package main

func (n neon) movers() []mover {
	return append(commonMovers(n), mover{"TransposeQuads", "Strip", n.transposeQuads}, mover{"InterleaveQuads", "Spread", n.interleaveQuads})
}

// The transpositions' general registers. A panel has one stream, so its chunks are evenly spaced.
const stripStride, stripDst, wordsLeft, halfStride = 9, 10, 11, 12

// eachStripLoad runs body for each four words of eight rows, which are in V0 to V7.
func (n neon) eachStripLoad(body func()) {
	n.enter()
	n.field(firstRow, "Strip_Src")
	n.field(stripStride, "Strip_SrcStride")
	for row := 1; row < 8; row++ {
		n.add(firstRow+row, firstRow+row-1, stripStride)
	}
	n.field(stripDst, "Strip_Dst")
	n.field(stripStride, "Strip_ChunkStride")
	n.field(halfStride, "Strip_HalfStride")
	n.field(wordsLeft, "Strip_Words")
	n.label("loop")
	for row := range 8 {
		n.access(loadQ, row, firstRow+row, 0)
		n.advance(firstRow+row, 16)
	}
	body()
	n.countDown(wordsLeft, 4)
	n.ins("BGT loop")
	n.ins("RET")
}

// transposeQuads turns 8 rows of 64-bit values into columns.
func (n neon) transposeQuads() {
	const pair = 8
	n.eachStripLoad(func() {
		for _, zip := range []neonOp{zip1, zip2} {
			for row := 0; row < 8; row += 2 {
				n.three(zip, pair, row, row+1)
				n.access(storeQ, pair, stripDst, 8*row)
			}
			n.add(stripDst, stripDst, stripStride)
		}
	})
}

// transpose turns 8 rows of 32-bit words into columns. With splitPairs, a word's two halves go to two rows of 16-bit values.
func (n neon) transpose(splitPairs bool) { n.eachStripLoad(func() { n.transposeFour(splitPairs) }) }

func (n neon) transposeFour(splitPairs bool) {
	const paired, low, high, half = 8, 16, 17, 18
	const dst, secondHalf = stripDst, 13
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
			n.add(secondHalf, dst, halfStride)
			n.three(uzp2, half, low, high)
			n.access(storeQ, half, secondHalf, 0)
		} else {
			n.access(storeQ, low, dst, 0)
			n.access(storeQ, high, dst, 16)
		}
		n.add(dst, dst, stripStride)
	}
}

// eachPiece runs body for each 16 bytes, which are in V0 and are written as so many bytes.
func (n neon) eachPiece(written int, body func(second, dst int)) {
	const src, piece, piecesLeft, stride, second, dst, bytesLeft = 1, 2, 3, 4, 5, 6, 7
	n.enter()
	for i, name := range []string{"Src", "Dst", "Pieces", "DstStride", "Second"} {
		n.field(src+i, "Spread_"+name)
	}
	n.add(second, second, src)
	n.label("piece")
	n.move(dst, piece)
	n.field(bytesLeft, "Spread_Bytes")
	n.label("vector")
	n.access(loadQ, 0, src, 0)
	body(second, dst)
	n.advance(src, 16)
	n.advance(dst, written)
	n.countDown(bytesLeft, 16)
	n.ins("BGT vector")
	n.add(piece, piece, stride)
	n.countDown(piecesLeft, 1)
	n.ins("BGT piece")
	n.ins("RET")
}

func (n neon) spread() { n.eachPiece(16, func(_, dst int) { n.access(storeQ, 0, dst, 0) }) }

// interleaveQuads interleaves the 64-bit values of two runs.
func (n neon) interleaveQuads() {
	n.eachPiece(32, func(second, dst int) {
		n.access(loadQ, 1, second, 0)
		n.advance(second, 16)
		for i, zip := range []neonOp{zip1, zip2} {
			n.three(zip, 2, 0, 1)
			n.access(storeQ, 2, dst, 16*i)
		}
	})
}

// truncate keeps the high halves of float32 values, and gathers the bits of their low halves.
func (n neon) truncate() {
	const seen, address = 2, 4
	n.three(eor, seen, seen, seen)
	n.convert(false, func() {
		n.three(orr, seen, seen, 0)
		n.three(orr, seen, seen, 1)
		n.three(uzp2, 0, 0, 1)
	}, func() {
		n.ins("ADD $run_seen, R0, R%d", address)
		n.access(storeQ, seen, address, 0)
		n.access(storeQ, seen, address, 16)
	})
}

// convert runs body over the elements, eight at a time: from V1 to V0 and V1 when
// widening, and from V0 and V1 to V0 when narrowing.
func (n neon) convert(widening bool, body func(), atEnd ...func()) {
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
	for _, last := range atEnd {
		last()
	}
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
