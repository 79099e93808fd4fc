package rows

import (
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Bags is the argument of a sum of a table's rows. For each of Count bags, it computes in this order
//
//	Y = (Start + the bag's first row + its second + …) / its divisor
//
// Y's rows are dense float32, and Start is one such row, which is not part of Y.
type Bags struct {
	Y       mem.Ptr
	YStride int
	Start   mem.Ptr
	Table   mem.Ptr
	Places  []int // of each bag's rows, in bytes from Table. Then come tuning.BagAhead that are only prefetched.
	Sizes   []BagSize
	Count   int
}

// A BagSize has 16 bytes wherever there is assembly.
type BagSize struct {
	Rows    int
	Divisor float32
}

// A bagRoutine takes so many columns.
type bagRoutine struct {
	width int
	sum   func(*Bags)
}

// The generated tables use these names, since they have no imports.
const float32Table, bfloat16Table, float16Table = view.Float32, view.BFloat16, view.Float16

// SumBags computes w.Bags for the columns of a table, whose address it fills in. All routines give the same bits.
func (r Routines) SumBags(w *Workspace, table *view.Matrix) {
	b, cols := &w.Bags, table.Cols()
	b.Table = table.Ptr(0, 0)
	routines := r.sumBags[table.DType()]
	for len(routines) > 0 && routines[0].width > cols {
		routines = routines[1:]
	}
	if len(routines) == 0 || table.Empty() || !table.HasDenseRows(table.DType()) {
		b.sumPortably(table)
		return
	}
	y, start := b.Y, b.Start
	for col := 0; col < cols; col += routines[0].width {
		for len(routines) > 1 && routines[1].width >= cols-col {
			routines = routines[1:]
		}
		first := min(col, cols-routines[0].width) // the last columns overlap those before them
		b.Y, b.Start, b.Table = y.Add(4*first), start.Add(4*first), table.Ptr(0, first)
		Call(routines[0].sum, b)
	}
}

func (b *Bags) sumPortably(table *view.Matrix) {
	_, colStride := table.Strides()
	cols, places := table.Cols(), b.Places
	for bag, size := range b.Sizes[:b.Count] {
		sums := mem.Slice[float32](b.Y.Add(bag*b.YStride), cols)
		copy(sums, mem.Slice[float32](b.Start, cols))
		for _, place := range places[:size.Rows] {
			addRow(sums, b.Table.Add(place), colStride, table.DType())
		}
		for col := range sums {
			sums[col] /= size.Divisor
		}
		places = places[size.Rows:]
	}
}

func addRow(sums []float32, row mem.Ptr, stride int, dtype view.DType) {
	for col := range sums {
		switch dtype {
		case view.Float32:
			sums[col] += *mem.At[float32](row.Add(4 * col * stride))
		case view.BFloat16:
			sums[col] += view.WidenBF16(*mem.At[uint16](row.Add(2 * col * stride)))
		default:
			sums[col] += view.WidenF16(*mem.At[uint16](row.Add(2 * col * stride)))
		}
	}
}
