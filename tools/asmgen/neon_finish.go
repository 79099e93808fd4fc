package main

// finish writes the last step over a block of sums: add y if asked, apply the
// activation, store. NEON has no masks, so a row's last columns go one at a time.
func (n neon) finish(activation func(vectorUnit)) {
	const (
		sumsRow, sumsStride, yRow, yStride, rowsLeft, accumulate = 1, 2, 3, 4, 5, 6
		sums, y, colsLeft                                        = 7, 8, 9
		addend                                                   = 8
	)
	n.enter()
	n.findConstants()
	n.field(sumsRow, "finishing_Sums")
	n.field(sumsStride, "finishing_SumsStride")
	n.field(yRow, "finishing_Y")
	n.field(yStride, "finishing_YStride")
	n.field(rowsLeft, "finishing_Rows")
	n.ins("MOVBU finishing_Accumulate(R0), R%d", accumulate)
	loop := func(name, exit string, load, store neonAccess) {
		n.label(name)
		n.ins("CMP $%d, R%d", load.unit/4, colsLeft)
		n.ins("BLT %s", exit)
		n.access(load, regX, sums, 0)
		n.ins("CBZ R%d, %sActivate", accumulate, name)
		n.access(load, addend, y, 0)
		n.op(opAdd, regX, regX, addend)
		n.label(name + "Activate")
		activation(n)
		n.access(store, regX, y, 0)
		n.advance(sums, load.unit)
		n.advance(y, load.unit)
		n.countDown(colsLeft, load.unit/4)
		n.ins("B %s", name)
	}

	n.label("row")
	n.ins("MOVD R%d, R%d", sumsRow, sums)
	n.ins("MOVD R%d, R%d", yRow, y)
	n.field(colsLeft, "finishing_Cols")
	loop("whole", "edge", loadQ, storeQ)
	loop("edge", "next", loadS, storeS)
	n.label("next")
	n.add(sumsRow, sumsRow, sumsStride)
	n.add(yRow, yRow, yStride)
	n.countDown(rowsLeft, 1)
	n.ins("BNE row")
	n.ins("RET")
}

func (n neon) loadSlope(d int) {
	n.ins("ADD $finishing_Slope, R0, R%d", anyValue)
	n.loadValue(d, anyValue)
}
