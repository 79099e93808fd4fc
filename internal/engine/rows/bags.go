package rows

import (
	"github.com/packmul/packmul/internal/engine/tuning"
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
	Places  []int // of each bag's rows, in bytes from Table. It has room for tuning.BagAhead more, to prefetch.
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
	if len(routines) == 0 || len(b.Places) == 0 || !table.HasDenseRows(table.DType()) {
		b.sumPortably(table)
		return
	}
	if cols > routines[0].width {
		b.prefetchOnwards(routines[0].width * table.DType().Size())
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

// prefetchOnwards makes the places after the last lead on to the same rows' next columns.
func (b *Bags) prefetchOnwards(bytes int) {
	all := b.Places[:len(b.Places)+tuning.BagAhead]
	for i := range tuning.BagAhead {
		all[len(b.Places)+i] = all[i] + bytes
	}
}

func (b *Bags) sumPortably(table *view.Matrix) {
	for col, start := range mem.Slice[float32](b.Start, table.Cols()) {
		column, places := b.Table, b.Places
		if len(places) > 0 {
			column = table.Ptr(0, col)
		}
		for bag, size := range b.Sizes[:b.Count] {
			sum := addColumn(start, column, places[:size.Rows], table.DType())
			*mem.At[float32](b.Y.Add(bag*b.YStride + 4*col)) = sum / size.Divisor
			places = places[size.Rows:]
		}
	}
}

func addColumn(sum float32, column mem.Ptr, places []int, dtype view.DType) float32 {
	switch dtype {
	case view.Float32:
		for _, place := range places {
			sum += *mem.At[float32](column.Add(place))
		}
	case view.BFloat16:
		for _, place := range places {
			sum += view.WidenBF16(*mem.At[uint16](column.Add(place)))
		}
	default:
		for _, place := range places {
			sum += view.WidenF16(*mem.At[uint16](column.Add(place)))
		}
	}
	return sum
}
