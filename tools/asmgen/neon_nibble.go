package main

// The tile's vector registers. Those before them hold its sums.
const (
	neonInputs       = 16 // a block's 64 bytes, in four registers
	neonInputFactors = 20 // its two scales and two offsets
	neonNibbleMask   = 21
	neonHighHalves   = 22
	neonDots         = 24 // one for each part
	neonLowNibbles   = 28
	neonHighNibbles  = 29
	neonInputScale   = 30
)

// The tile's general registers.
const (
	firstStream    = 1
	inputCursor    = 5
	blocksLeft     = 6
	nibblesAddress = 7
)

var toFloats = neonOp{0x4e21d800, "scvtf v%d.4s, v%d.4s"}

// dotByLane adds to each word of d the products of its bytes in a with those of one word of b.
func (n neon) dotByLane(d, a, b, lane int) {
	n.word(0x4f80e000|(lane&1)<<21|b<<16|(lane>>1)<<11|a<<5|d, "sdot v%d.4s, v%d.16b, v%d.4b[%d]", d, a, b, lane)
}

func (n neon) spreadLane(d, a, lane int) {
	n.word(0x4e040400|lane<<19|a<<5|d, "dup v%d.4s, v%d.s[%d]", d, a, lane)
}

func (n neon) multiplyNibbles() {
	const inputBytes = 2*nibbleGroup + 16
	n.enter()
	n.findConstants()
	n.field(firstStream, "Tile_W")
	n.field(nibblesAddress, "Tile_StreamStride")
	for stream := 1; stream < nibbleStreams; stream++ {
		n.add(firstStream+stream, firstStream+stream-1, nibblesAddress)
	}
	n.field(inputCursor, "Tile_X")
	n.field(blocksLeft, "Tile_Blocks")
	n.constant(neonNibbleMask, 0x0f0f0f0f)
	n.constant(neonHighHalves, 0xffff0000)
	sums := nibbleStreams * n.parts()
	for sum := range sums {
		n.three(eor, sum, sum, sum)
	}
	n.label("block")
	for i := range inputBytes / 16 {
		n.access(loadQ, neonInputs+i, inputCursor, 16*i)
	}
	for stream := range nibbleStreams {
		for group := range 2 {
			n.dotGroup(stream, group)
			n.scaleGroup(stream, group)
		}
		n.advance(firstStream+stream, nibbleBlockSize)
	}
	n.advance(inputCursor, inputBytes)
	n.countDown(blocksLeft, 1)
	n.ins("BGT block")
	n.field(nibblesAddress, "Tile_Out")
	for sum := range sums {
		n.access(storeQ, sum, nibblesAddress, 16*sum)
	}
	n.ins("RET")
}

func (n neon) dotGroup(stream, group int) {
	for part := range n.parts() {
		n.spreadLane(neonDots+part, neonInputFactors, 2+group)
	}
	for line := group * groupLines; line < (group+1)*groupLines; line++ {
		inputs, lane := neonInputs+line/2, line%2*2
		for part := range n.parts() {
			n.access(loadQ, neonLowNibbles, firstStream+stream, line*lineBytes+16*part)
			n.two(highNibbles, neonHighNibbles, neonLowNibbles)
			n.three(and, neonLowNibbles, neonLowNibbles, neonNibbleMask)
			n.dotByLane(neonDots+part, neonLowNibbles, inputs, lane)
			n.dotByLane(neonDots+part, neonHighNibbles, inputs, lane+1)
		}
	}
}

func (n neon) scaleGroup(stream, group int) {
	const scales = neonLowNibbles
	n.spreadLane(neonInputScale, neonInputFactors, group)
	for part := range n.parts() {
		n.access(loadQ, scales, firstStream+stream, scalesLine*lineBytes+16*part)
		if group == 0 {
			n.shiftLeft(scales, scales, 16)
		} else {
			n.three(and, scales, scales, neonHighHalves)
		}
		n.three(fmul, scales, scales, neonInputScale)
		n.two(toFloats, neonDots+part, neonDots+part)
		n.three(fmla, stream*n.parts()+part, neonDots+part, scales)
	}
}
