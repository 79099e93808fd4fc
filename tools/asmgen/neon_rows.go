package main

// The row routines' general registers.
const (
	firstPointer = 1 // the rows of Y, A, B and C
	firstCursor  = 5 // the same, along a row
	valuesLeft   = 9
	rowsToGo     = 10
	anyValue     = 11
)

func (n neon) parts() int { return blockValues / n.lanes }

func (n neon) eachRow(body func()) {
	n.enter()
	n.findConstants()
	n.field(rowsToGo, "Args_Rows")
	for p := toY; p <= toC; p++ {
		n.field(firstPointer+int(p), p.field())
	}
	n.label("row")
	body()
	for p := toY; p <= toC; p++ {
		n.field(anyValue, p.field()+"Stride")
		n.add(firstPointer+int(p), firstPointer+int(p), anyValue)
	}
	n.countDown(rowsToGo, 1)
	n.ins("BGT row")
	n.ins("RET")
}

func (n neon) sweep(body func(part int)) {
	loop := n.newLabel()
	n.field(valuesLeft, "Args_Count")
	for p := toY; p <= toC; p++ {
		n.move(firstCursor+int(p), firstPointer+int(p))
	}
	n.label(loop)
	for part := range n.parts() {
		body(part)
	}
	for p := toY; p <= toC; p++ {
		n.advance(firstCursor+int(p), 4*blockValues)
	}
	n.countDown(valuesLeft, blockValues)
	n.ins("BGT %s", loop)
}

// sweepInterleaved leaves the overlapping to the hardware, until another order has been timed on NEON.
func (n neon) sweepInterleaved(_ []int, body func(part int)) { n.sweep(body) }

func (n neon) loadPart(d int, from pointer, part int) {
	n.access(loadQ, d, firstCursor+int(from), 16*part)
}

func (n neon) storePart(to pointer, part, v int) { n.access(storeQ, v, firstCursor+int(to), 16*part) }

func (n neon) loadFirst(d int, from pointer) { n.two(loadAllLanes, d, firstPointer+int(from)) }

func (n neon) storeFirst(to pointer, v int) { n.access(storeS, v, firstPointer+int(to), 0) }

func (n neon) parameter(d, index int) {
	n.ins("ADD $Args_P+%d, R0, R%d", 4*index, anyValue)
	n.two(loadAllLanes, d, anyValue)
}

func (n neon) foldRegister(op vectorOp, v int) {
	n.three(swapHalves, regX, v, v)
	n.op(op, v, v, regX)
	n.swapPairs(regX, v)
	n.op(op, v, v, regX)
}

func (n neon) swapPairs(d, a int) { n.two(rev64, d, a) }

// Nothing is prefetched on NEON until that has been timed there.
func (neon) prefetchPart(pointer) {}
func (neon) prefetchAhead()       {}
