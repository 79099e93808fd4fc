package nn

import (
	"errors"
	"fmt"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// ErrID means that a table has no row for an id. Such an error names the id, and also matches linear.ErrShape.
var ErrID = errors.New("no such id")

// Gather computes
//
//	y[i] = table[ids[i]]
//
// as PyTorch's Embedding does. y may be some columns of a wider matrix, such as the next layer's input.
func Gather(y, table tensor.Matrix, ids []int, p *pool.Pool) error {
	return lookup{ids: ids}.run(y, table, p)
}

// SumBags computes
//
//	y[i] = Σ table[id], over the ids of bag i
//
// as PyTorch's EmbeddingBag does. Bag i starts at ids[offsets[i]], and ends where the next one starts or ids ends.
// So offsets has a value for each row of y, and the first is 0. The sums are float32, and an empty bag gives zeros.
func SumBags(y, table tensor.Matrix, ids, offsets []int, p *pool.Pool) error {
	return lookup{ids: ids, offsets: offsets, hasBags: true}.run(y, table, p)
}

// MeanBags is [SumBags], with each sum divided by the number of its ids.
func MeanBags(y, table tensor.Matrix, ids, offsets []int, p *pool.Pool) error {
	return lookup{ids: ids, offsets: offsets, hasBags: true, averages: true}.run(y, table, p)
}

// A lookup says which rows of a table make each row of y. Without bags, each id is a bag of its own.
type lookup struct {
	ids, offsets      []int
	hasBags, averages bool
}

func (l lookup) run(y, table tensor.Matrix, p *pool.Pool) error {
	c := rowCall{y: view.Matrix(y), x: view.Matrix(y), second: view.Matrix(table), lookup: l, apply: (*rowTask).lookUp}
	output, input := backend.As("y", &c.y), backend.As("table", &c.second)
	if err := backend.CheckOperands(input, output); err != nil {
		return err
	}
	if y.Cols() != table.Cols() {
		return shapeError("y has %d columns, but the table has %d", y.Cols(), table.Cols())
	}
	if err := l.checkBags(y.Rows()); err != nil {
		return err
	}
	height := table.Rows()
	for i, id := range l.ids {
		if id < 0 || id >= height {
			return fmt.Errorf("%w: %w: ids[%d] is %d, but the table has %d rows", linear.ErrShape, ErrID, i, id, height)
		}
	}
	if err := backend.CheckOverlaps(output, input); err != nil {
		return err
	}
	return c.runChecked(p)
}

func (l *lookup) checkBags(bags int) error {
	switch {
	case !l.hasBags && len(l.ids) != bags, bags == 0 && len(l.ids) > 0:
		return shapeError("there are %d ids for y's %d rows", len(l.ids), bags)
	case l.hasBags && len(l.offsets) != bags:
		return shapeError("there are %d offsets for y's %d rows", len(l.offsets), bags)
	case len(l.offsets) > 0 && l.offsets[0] != 0:
		return shapeError("the first offset is %d, not 0", l.offsets[0])
	}
	before := 0
	for i, offset := range l.offsets {
		if offset < before || offset > len(l.ids) {
			const why = "offsets[%d] is %d, but it must lie between the one before it, %d, and the number of ids, %d"
			return shapeError(why, i, offset, before, len(l.ids))
		}
		before = offset
	}
	return nil
}

// start returns where a bag's ids start, which is where those of the bag before it end.
func (l *lookup) start(bag int) int {
	switch {
	case !l.hasBags:
		return bag
	case bag == len(l.offsets):
		return len(l.ids)
	}
	return l.offsets[bag]
}

// idWork is about what fetching a row from a random place costs, in multiply-adds.
const idWork = 1024

func (l *lookup) work(cols int) float64 { return float64(len(l.ids)) * float64(idWork+4*cols) }

// mostIDs bounds one call of a routine, which cannot be preempted.
const mostIDs = 1024

// bagRoom is what the routines read beside the table.
type bagRoom struct {
	places [mostIDs + tuning.BagAhead]int
	sizes  [batchRows]rows.BagSize
}

var zeros = make([]float32, pieceValues)

// From wideRow values on, a lone row is copied faster in one run than in the routines' strips.
const wideRow = 256

func (t *rowTask) copyRows(b batch, ids []int) {
	for row := b.row; row < b.row+b.rows; row++ {
		id, width := ids[row], t.y.Cols()
		t.routines.Copy(&t.scratch.Rows, t.y.Slice(row, row+1, 0, width), t.second.Slice(id, id+1, 0, width))
	}
}

func (t *rowTask) lookUp(b batch) {
	l, last := &t.lookup, b.row+b.rows
	if !l.hasBags && t.y.Cols() >= wideRow {
		t.copyRows(b, l.ids)
		return
	}
	for first, end := b.row, b.row+1; first < last; first, end = end, end+1 {
		for end < last && l.start(end+1)-l.start(first) <= mostIDs {
			end++
		}
		for p := range t.pieces(batch{first, end - first}) {
			if t.y.HasDenseRows(view.Float32) {
				t.sumBags(p, p.of(&t.y))
				continue
			}
			t.sumBags(p, t.inRoom(p, forOutput))
			t.routines.Copy(&t.scratch.Rows, p.of(&t.y), t.inRoom(p, forOutput))
		}
	}
}

// sumBags computes a piece in dense float32 rows. It has no more than mostIDs, or else only one bag.
func (t *rowTask) sumBags(p piece, sums view.Matrix) {
	l, sizes := &t.lookup, t.bags.sizes[:p.rows]
	start := minusZeros // which change no value, not even a zero's sign
	if l.hasBags {
		start = zeros
	}
	ids := l.ids[l.start(p.row):l.start(p.row+p.rows)]
	taken := 0
	for ; len(ids)-taken > mostIDs; taken += mostIDs {
		sizes[0] = rows.BagSize{Rows: mostIDs, Divisor: 1}
		t.addRows(p, &sums, start, ids[taken:][:mostIDs])
		start = t.room[forTerm]
		copy(start, mem.Slice[float32](sums.Ptr(0, 0), p.values))
	}
	for i := range sizes {
		count := l.start(p.row+i+1) - l.start(p.row+i)
		sizes[i] = rows.BagSize{Rows: count - taken, Divisor: 1}
		if l.averages {
			sizes[i].Divisor = float32(max(count, 1))
		}
	}
	t.addRows(p, &sums, start, ids[taken:])
}

func (t *rowTask) addRows(p piece, sums *view.Matrix, start []float32, ids []int) {
	table := t.second.Slice(0, t.second.Rows(), p.col, p.col+p.values)
	stride, places := table.RowBytes(), t.bags.places[:len(ids)]
	for i, id := range ids {
		places[i] = id * stride
	}
	b := &t.scratch.Rows.Bags
	b.Y, b.YStride, b.Start = sums.Ptr(0, 0), sums.RowBytes(), mem.Start(start)
	b.Places, b.Sizes, b.Count = places, t.bags.sizes[:], p.rows
	t.routines.SumBags(&t.scratch.Rows, &table)
	t.scratch.Courtesy.Spend(len(ids) * idWork)
}
