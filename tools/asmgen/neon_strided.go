package main

// The general registers of the tiles on weights that are not packed, beside neonTile's.
const weightsStride, panelsLeft, panelStart, panelSums = 8, 9, 10, 13

// eachPanel writes the loop over panels, around one that goes through k. That leaves the distance to the next panel in anyStride.
func (t neonTile) eachPanel(throughK func()) {
	n := t.n
	sums := func(move neonAccess) {
		n.move(sumsRow, panelSums)
		n.field(anyStride, "Strided_OutStride")
		t.moveSums(move)
	}
	n.enter()
	n.field(weightsStride, "Strided_WStride")
	n.field(panelsLeft, "Strided_panels")
	n.field(panelStart, "Strided_w")
	n.field(panelSums, "Strided_out")
	n.label("panel")
	for sum := firstSum; sum < t.sum(t.rows, 0); sum++ {
		n.three(eor, sum, sum, sum)
	}
	n.ins("MOVBU Strided_Continues(R0), R%d", anyStride)
	n.ins("CBZ R%d, begin", anyStride)
	sums(loadQ)
	n.label("begin")
	t.pointers(firstRow, t.rows, "Strided_X", "Strided_XStride")
	n.move(firstPanel, panelStart)
	n.field(stepsLeft, "Strided_Steps")
	throughK()
	n.add(panelStart, panelStart, anyStride)
	sums(storeQ)
	n.advance(panelSums, 4*t.panelWidth())
	n.countDown(panelsLeft, 1)
	n.ins("BNE panel")
	n.ins("RET")
}

// strided writes a tile on a row-major [K, N] matrix.
func (n neon) strided(shape tile) {
	t := neonTile{n, shape}
	steps := func(load neonAccess) {
		t.loadX(load)
		for lane := range load.unit / 4 {
			t.step(0, lane)
			n.add(firstPanel, firstPanel, weightsStride)
		}
		n.countDown(stepsLeft, load.unit/4)
	}
	t.eachPanel(func() {
		n.countDown(stepsLeft, unroll)
		n.ins("BLT tail")
		n.label("loop")
		steps(loadQ)
		n.ins("BGE loop")
		n.label("tail")
		n.ins("CMN $%d, R%d", unroll, stepsLeft)
		n.ins("BEQ store")
		steps(loadS)
		n.ins("B tail")
		n.label("store")
		n.ins("MOVD $%d, R%d", t.stepBytes(), anyStride)
	})
}

// transposing writes a tile on a row-major [N, K] matrix, which it transposes in registers, so that each output is still one chain.
func (n neon) transposing(rows int) {
	const raw, paired, output = 24, 28, aheadCursor
	t := neonTile{n, tile{target: n.target, weights: weightsF32, rows: rows, panels: 1, vectors: transposingWidth / n.lanes}}
	t.eachPanel(func() {
		n.label("loop")
		t.loadX(loadQ)
		n.move(output, firstPanel)
		for column := range t.across() {
			for i := range 4 {
				n.access(loadQ, raw+i, output, 0)
				n.add(output, output, weightsStride)
			}
			for i := range 4 {
				n.three([...]neonOp{trn1, trn2}[i%2], paired+i, raw+i/2*2, raw+i/2*2+1)
			}
			for k := range 4 {
				n.three([...]neonOp{zip1, zip2}[k/2], weightsLow, paired+k%2, paired+k%2+2)
				for row := range rows {
					n.multiplyByLane(t.sum(row, column), weightsLow, row, k)
				}
			}
		}
		n.advance(firstPanel, 16)
		n.countDown(stepsLeft, 4)
		n.ins("BGT loop")
		n.ins("LSL $4, R%d, R%d", weightsStride, anyStride)
	})
}
