package conformance

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// checkLookups holds all three operators to the bits of float32 sums in the order of the ids.
func checkLookups(t *testing.T, y, table tensor.Matrix, ids, offsets []int, p *pool.Pool) {
	t.Helper()
	cols, values := table.Cols(), floats(table)
	requireBits := func(want []float32, what string) {
		require.Equal(t, bitsOf(tensor.Of(y.Rows(), cols, want).Convert(y.DType())), bitsOf(y), what)
	}
	sums, means := make([]float32, y.Rows()*cols), make([]float32, y.Rows()*cols)
	ends := append(slices.Clone(offsets), len(ids))[1:]
	for at := range sums {
		bag := ids[offsets[at/cols]:ends[at/cols]]
		for _, id := range bag {
			sums[at] += values[id*cols+at%cols]
		}
		means[at] = sums[at] / float32(max(1, len(bag)))
	}
	require.NoError(t, nn.SumBags(y, table, ids, offsets, p))
	requireBits(sums, "sums")
	require.NoError(t, nn.MeanBags(y, table, ids, offsets, p))
	requireBits(means, "means")

	var lone []int
	var rows []float32
	for i := range y.Rows() {
		lone = append(lone, (7*i+len(ids))%table.Rows())
		rows = append(rows, values[lone[i]*cols:][:cols]...)
	}
	require.NoError(t, nn.Gather(y, table, lone, p))
	requireBits(rows, "rows")
}

func (r source) bags(count, longest, height int) (ids, offsets []int) {
	for range count {
		offsets = append(offsets, len(ids))
		for range r.IntN(longest + 1) {
			ids = append(ids, r.IntN(height))
		}
	}
	return ids, offsets
}

func countNaNs(m tensor.Matrix) int {
	return len(slices.DeleteFunc(floats(m), func(v float32) bool { return v == v }))
}

func TestRandomLookups(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		threads := testkit.Pool(t, pool.Options{Threads: 3})
		for seed := range scaled(400, 80) {
			r := seeded(seed)
			// Many short bags, a few that take several calls of a routine, and rows that take several pieces.
			size := pick(r, [3]int{300, 12, 70}, [3]int{20, 5, 200}, [3]int{4, 3500, 70}, [3]int{4, 3, 4200})
			bags, cols, height := r.IntN(size[0]), r.IntN(size[2]), 1+r.IntN(30)
			table := r.anywhere(height, cols)
			fill(table, func() float32 { return pick(r, r.uniform(), r.uniform(), float32(math.Copysign(0, -1))) })
			y, whole := placed(r, pick(r, tensor.Float32, pick(r, dtypes...)), bags, cols)
			ids, offsets := r.bags(bags, size[1], height)
			checkLookups(t, y, table, ids, offsets, pick(r, nil, threads))
			require.Equal(t, whole.Cols()-bags*cols, countNaNs(whole), "seed %d wrote outside y", seed)
		}
	})
}

func TestANaNInATableReachesOnlyItsOwnBagsAndColumn(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r := seeded(1)
		table, y := r.uniformMatrix(3, 40), r.uniformMatrix(3, 40)
		set(table, 1, 33, nan)
		require.NoError(t, nn.MeanBags(y, table, []int{0, 2, 1, 0, 2}, []int{0, 2, 4}, nil))
		require.Equal(t, 1, countNaNs(y))
		require.True(t, math.IsNaN(float64(y.At(1, 33))))
	})
}

func TestEmptyBagsNeedNoTable(t *testing.T) {
	y := matrix(tensor.Float32, 2, 100, constant(nan))
	require.NoError(t, nn.MeanBags(y, tensor.New(tensor.Float16, 0, 100), nil, []int{0, 0}, nil))
	require.Equal(t, make([]uint32, 200), bitsOf(y))
}

func TestLookupsAreCheckedAndAllocateNothing(t *testing.T) {
	r := seeded(2)
	table, y := r.uniformMatrix(10, 16), r.uniformMatrix(2, 16)
	ids, offsets := []int{1, 9, 0}, []int{0, 2}
	testkit.RequireNoAllocation(t, func() error {
		return cmp.Or(nn.Gather(y, table, ids[:2], nil), nn.MeanBags(y, table, ids, offsets, nil))
	})
	before := bitsOf(y)
	for want, err := range map[string]error{
		"ids[1] is 10, but the table has 10 rows": nn.Gather(y, table, []int{0, 10}, nil),
		"ids[2] is -1": nn.SumBags(y, table, []int{0, 1, -1}, offsets, nil),
	} {
		require.ErrorIs(t, err, nn.ErrID)
		require.ErrorIs(t, err, linear.ErrShape)
		require.ErrorContains(t, err, want)
	}
	for want, err := range map[string]error{
		"3 ids for y's 2 rows":     nn.Gather(y, table, ids, nil),
		"3 ids for y's 0 rows":     nn.SumBags(y.Slice(0, 0, 0, 16), table, ids, nil, nil),
		"0 offsets for y's 2 rows": nn.SumBags(y, table, ids, nil, nil),
		"the first offset is 1":    nn.SumBags(y, table, ids, []int{1, 2}, nil),
		"offsets[1] is -1":         nn.SumBags(y, table, ids, []int{0, -1}, nil),
		"offsets[1] is 4":          nn.MeanBags(y, table, ids, []int{0, 4}, nil),
		"the table has 15":         nn.Gather(y, table.Slice(0, 10, 0, 15), ids[:2], nil),
		"table is a bad view":      nn.Gather(y, table.Slice(0, 11, 0, 16), ids[:2], nil),
	} {
		require.ErrorIs(t, err, linear.ErrShape)
		require.NotErrorIs(t, err, nn.ErrID)
		require.ErrorContains(t, err, want)
	}
	require.ErrorIs(t, nn.Gather(table.Slice(0, 2, 0, 16), table, ids[:2], nil), linear.ErrOverlap)
	require.Equal(t, before, bitsOf(y))
}
