package nn

import (
	"math"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// A partial is the softmax of some keys, for each of a unit's rows: the highest score,
// the sum of the weights relative to that, and the weighted sum of the values.
type partial struct{ top, total, values mem.Ptr }

const (
	// A spare block keeps the rows of scores out of each other's cache sets.
	scoreStride = 4 * (blockKeys + rows.Block)
	// keysAhead is how many bytes ahead the tiles prefetch: about one memory latency.
	keysAhead = 2048
)

// A unitTask is the serial routine of attention. Its rows are its tokens' heads: all of one token's, then the next's.
type unitTask struct {
	job      *attentionJob
	unit     *unit
	scratch  *engine.Scratch
	routines rows.Routines

	rows, group    int
	queries        view.Matrix
	scores, staged mem.Ptr
	merged, latest partial
}

func (j *attentionJob) rowsOf(u *unit) int { return (u.token1 - u.token0) * j.group() }

// statisticBytes has room for whole blocks that start at any row.
func (j *attentionJob) statisticBytes(u *unit) int { return 4 * wholeBlocks(j.rowsOf(u)+rows.Block) }

func (j *attentionJob) valueStride() int { return 4 * wholeBlocks(j.layout.valueSize) }

func (j *attentionJob) partialBytes(u *unit) int {
	return 2*j.statisticBytes(u) + j.rowsOf(u)*j.valueStride()
}

func (t *unitTask) partialAt(at mem.Ptr) partial {
	return partial{at, at.Add(t.job.statisticBytes(t.unit)), at.Add(2 * t.job.statisticBytes(t.unit))}
}

func (t *unitTask) sharedPartial(block int) partial {
	return t.partialAt(t.job.partials.Add(t.unit.partials + block*t.job.partialBytes(t.unit)))
}

func (t *unitTask) from(p partial, row int) partial {
	return partial{p.top.Add(4 * row), p.total.Add(4 * row), p.values.Add(row * t.job.valueStride())}
}

// start lays out the scratch for a unit.
func (t *unitTask) start(j *attentionJob, u *unit, s *engine.Scratch) {
	*t = unitTask{job: j, unit: u, scratch: s, routines: rows.For(j.level), rows: j.rowsOf(u), group: j.group()}
	queryWidth, partialBytes, stagedBytes := wholeBlocks(j.layout.keySize), j.partialBytes(u), 0
	if u.sequence.cache == nil {
		stagedBytes = j.layout.bytes()
	}
	next := s.Room(kernel.StridedRows*scoreStride + 4*t.rows*queryWidth + 2*partialBytes + stagedBytes)
	take := func(bytes int) (at mem.Ptr) {
		at, next = next, next.Add(bytes)
		return at
	}
	t.scores, t.staged = take(kernel.StridedRows*scoreStride), take(stagedBytes)
	t.queries = view.Dense(view.Float32, t.rows, j.layout.keySize, queryWidth, take(4*t.rows*queryWidth))
	t.merged, t.latest = t.partialAt(take(partialBytes)), t.partialAt(take(partialBytes))
}

// headOf returns the unit's part of q or y, for one head of its group.
func (t *unitTask) headOf(m *view.Matrix, inGroup, size int) view.Matrix {
	u, head := t.unit, t.unit.kvHead*t.group+inGroup
	return m.Slice(u.sequence.first+u.token0, u.sequence.first+u.token1, head*size, (head+1)*size)
}

func (t *unitTask) loadQueries() {
	size := t.queries.Cols()
	for g := range t.group {
		t.routines.Copy(&t.scratch.Rows, t.queries.Slice(g, t.rows, 0, size).EveryNthRow(t.group), t.headOf(&t.job.q, g, size))
	}
	// Scores are scaled only after the highest is taken from them, which is more exact, but needs a positive scale.
	if at := t.queries.Ptr(0, 0); t.job.scale < 0 && size > 0 {
		stride := t.queries.RowBytes()
		t.call(t.routines.Scale, rows.Args{Y: at, A: at, YStride: stride, AStride: stride, Rows: t.rows, Count: stride / 4, P: [3]float32{-1}})
	}
}

func (t *unitTask) call(routine func(*rows.Args), args rows.Args) {
	args.P[1] = max(t.job.scale, -t.job.scale) * math.Log2E
	t.scratch.Rows.Args = args
	rows.Call(routine, &t.scratch.Rows.Args)
}

func (t *unitTask) attendAll() {
	t.loadQueries()
	for block := range t.unit.blocks {
		if block == 0 {
			t.attend(block, t.merged)
		} else {
			t.attend(block, t.latest)
			t.merge(block, t.latest)
		}
	}
	t.finish()
}

func (t *unitTask) mergeShared() {
	for block := range t.unit.blocks {
		if block == 0 {
			t.merged = t.sharedPartial(block)
		} else {
			t.merge(block, t.sharedPartial(block))
		}
	}
	t.finish()
}

// seen returns how many of a block's keys a row attends to.
func (t *unitTask) seen(row, block int) int {
	return min(t.job.seen(t.unit.sequence, t.unit.token0+row/t.group)-block*blockKeys, blockKeys)
}

// firstRow returns the first row that attends to any of a block's keys.
func (t *unitTask) firstRow(block int) int { return max(0, 1-t.seen(0, block)) * t.group }

// find returns a block in its cache, or else in scratch.
func (t *unitTask) find(block int) (*blockLayout, mem.Ptr) {
	j, s, head := t.job, t.unit.sequence, t.unit.kvHead
	if s.cache != nil {
		return &s.cache.layout, s.blocks[block].Start().Add(head * s.cache.layout.bytes())
	}
	l, first := &j.layout, s.first+block*blockKeys
	end := first + t.seen(t.rows-1, block)
	l.write(t.routines, &t.scratch.Rows, t.staged, 0,
		j.k.Slice(first, end, head*l.keySize, (head+1)*l.keySize), j.v.Slice(first, end, head*l.valueSize, (head+1)*l.valueSize))
	return l, t.staged
}

// attend computes a block's partial, a tile of rows at a time.
func (t *unitTask) attend(block int, into partial) {
	layout, memory := t.find(block)
	row := t.firstRow(block)
	for tiles := engine.CeilDiv(t.rows-row, kernel.StridedRows); tiles > 0; tiles-- {
		var room [kernel.StridedRows]int
		seen := room[:engine.CeilDiv(t.rows-row, tiles)]
		for i := range seen {
			seen[i] = t.seen(row+i, block)
		}
		out := t.from(into, row)
		t.weigh(layout, memory, row, seen, out)
		t.mix(layout, memory, seen, out.values)
		t.scratch.Courtesy.Spend(len(seen) * seen[0] * (layout.keySize + layout.valueSize))
		row += len(seen)
	}
}

// weigh turns a tile's queries into weights, in t.scores. Its rows see so many keys each, in rising order.
func (t *unitTask) weigh(layout *blockLayout, block mem.Ptr, row int, seen []int, out partial) {
	a, keys := &t.scratch.Strided, wholeBlocks(seen[len(seen)-1])
	a.X, a.XStride, a.WStride, a.OutStride = t.queries.Ptr(row, 0), t.queries.RowBytes(), pageKeys*layout.keyType.Size(), scoreStride
	a.Steps, a.Ahead, a.Continues = layout.keySize, keysAhead, false
	for key := 0; key < keys; key += pageKeys {
		a.W, a.Out = layout.page(block, key), t.scores.Add(4*key)
		kernel.For(t.job.level).Multiply(a, layout.keyType, len(seen), min(pageKeys, keys-key))
	}
	for i, n := range seen {
		fill(mem.Slice[float32](t.scores.Add(i*scoreStride), keys)[n:], minusInf)
	}
	t.call(t.routines.Weigh, rows.Args{
		Y: t.scores, A: t.scores, B: out.top, C: out.total,
		YStride: scoreStride, AStride: scoreStride, BStride: 4, CStride: 4, Rows: len(seen), Count: keys,
	})
}

// mix sums the weighted values. A row drops out at its last key: a weight of 0 would not hide a NaN.
func (t *unitTask) mix(layout *blockLayout, block mem.Ptr, seen []int, out mem.Ptr) {
	a, stride, done := &t.scratch.Strided, t.job.valueStride(), 0
	a.XStride, a.WStride, a.OutStride = scoreStride, layout.valueStride(), stride
	for i, n := range seen {
		if n > done {
			a.X, a.W, a.Out = t.scores.Add(i*scoreStride+4*done), layout.value(block, done), out.Add(i*stride)
			a.Steps, a.Continues, done = n-done, done > 0, n
			kernel.For(t.job.level).Multiply(a, layout.valueType, len(seen)-i, stride/4)
		}
	}
}

// merge takes a block's partial into t.merged, and spoils it.
func (t *unitTask) merge(block int, p partial) {
	first, stride := t.firstRow(block), t.job.valueStride()
	all, more := t.from(t.merged, first), t.from(p, first)
	t.call(t.routines.Rebase, rows.Args{Y: all.total, A: all.top, B: more.total, C: more.top, Rows: 1, Count: wholeBlocks(t.rows - first)})
	t.call(t.routines.Blend, rows.Args{
		Y: all.values, A: more.values, B: more.total, C: more.top,
		YStride: stride, AStride: stride, BStride: 4, CStride: 4, Rows: t.rows - first, Count: stride / 4,
	})
}

// finish divides by the sums of the weights, and stores y.
func (t *unitTask) finish() {
	size, stride := t.job.layout.valueSize, t.job.valueStride()
	values := view.Dense(view.Float32, t.rows, size, stride/4, t.merged.values)
	if t.unit.blocks == 0 {
		clear(mem.Slice[byte](t.merged.values, t.rows*stride))
	}
	a := &t.scratch.Rows.Args
	a.Rows, a.Count = 1, stride/4
	for row := 0; row < t.rows && t.unit.blocks > 0; row++ {
		a.Y, a.A, a.P[0] = values.Ptr(row, 0), values.Ptr(row, 0), inverse(float64(*mem.At[float32](t.merged.total.Add(4 * row))))
		rows.Call(t.routines.Scale, a)
	}
	for g := range t.group {
		t.routines.Copy(&t.scratch.Rows, t.headOf(&t.job.y, g, size), values.Slice(g, t.rows, 0, size).EveryNthRow(t.group))
	}
}
