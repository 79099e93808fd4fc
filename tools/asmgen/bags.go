package main

import (
	"fmt"
	"strings"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// bagWidths are the columns that the routines of rows.Bags take. The widest has its sums in half of the registers.
var bagWidths = []int{64, 32, 16, 8}

// The general registers of those routines.
const (
	bagY = 1 + iota
	bagStart
	bagTable
	bagPlaces
	bagSizes
	bagsLeft
	bagRowsLeft
	bagRow
)

// Their vector registers.
const bagTerm, bagFirstSum = 0, 1

// A bagSum writes a routine that adds up some columns of a table's rows.
type bagSum struct {
	loopUnit
	table weights
	width int
}

func writeBagRoutines(f *file, u loopUnit) {
	f.table("sumBags: [...][]bagRoutine{")
	for _, table := range plainTypes {
		f.table("%sTable: {", strings.ToLower(table.dtype))
		for _, width := range bagWidths {
			name := fmt.Sprintf("sumBags%s_%d_%s", table.name, width, u.shape().name)
			f.routine(name, "Bags")
			bagSum{u, table, width}.write()
			f.table("{%d, %s},", width, name)
		}
		f.table("},")
	}
	f.table("},")
}

func (u bagSum) eachSum(visit func(sum, column int)) {
	lanes := u.shape().lanes
	for i := range u.width / lanes {
		visit(bagFirstSum+i, i*lanes)
	}
}

func (u bagSum) write() {
	u.begin()
	u.field(bagY, "Bags_Y")
	u.field(bagStart, "Bags_Start")
	u.field(bagTable, "Bags_Table")
	u.field(bagPlaces, "Bags_Places")
	u.field(bagSizes, "Bags_Sizes")
	u.field(bagsLeft, "Bags_Count")

	u.label("bag")
	u.eachSum(func(sum, column int) { u.loadVector(sum, bagStart, 4*column) })
	u.loadWord(bagRowsLeft, bagSizes, 0)
	u.skipIfZero(bagRowsLeft, "store")
	u.label("row")
	u.prefetch()
	u.addRow()
	u.repeat(bagRowsLeft, "row")

	u.label("store")
	u.store()
	u.repeat(bagsLeft, "bag")
	u.end()
}

// pointAtRow finds the row that is so many ids ahead.
func (u bagSum) pointAtRow(ahead int) {
	u.loadWord(bagRow, bagPlaces, 8*ahead)
	u.add(bagRow, bagRow, bagTable)
}

// prefetch also takes the row's end, since a row need not start at a cache line.
func (u bagSum) prefetch() {
	u.pointAtRow(tuning.BagAhead)
	bytes := u.width * u.table.size
	for offset := 0; offset < bytes; offset += cacheLine {
		u.prefetchLine(bagRow, offset)
	}
	u.prefetchLine(bagRow, bytes-8)
}

func (u bagSum) addRow() {
	u.pointAtRow(0)
	u.eachSum(func(sum, column int) {
		u.loadWidened(bagTerm, bagRow, column*u.table.size, u.table)
		u.op(opAdd, sum, sum, bagTerm)
	})
	u.advance(bagPlaces, 8)
}

func (u bagSum) store() {
	u.advance(bagSizes, 8)
	u.loadValue(bagTerm, bagSizes)
	u.advance(bagSizes, 8)
	u.eachSum(func(sum, column int) {
		u.op(opDiv, sum, sum, bagTerm)
		u.storeVector(bagY, 4*column, sum)
	})
	u.field(bagRow, "Bags_YStride")
	u.add(bagY, bagY, bagRow)
}
