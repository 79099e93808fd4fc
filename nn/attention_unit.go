package nn

import (
	"math"
	"sort"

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
	terms          []float32 // a row of the bias, and then two factors
	merged, latest partial

	// The block at hand.
	firstKey   int
	layout     *blockLayout
	memory     mem.Ptr
	nextMemory mem.Ptr // of the block that is likely to follow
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
	return t.partialAt(t.job.partials.Add(t.unit.partials + (block-t.unit.blocks.first)*t.job.partialBytes(t.unit)))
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
	next := s.Room((kernel.StridedRows+1)*scoreStride + 4*t.rows*queryWidth + 2*partialBytes + stagedBytes)
	take := func(bytes int) (at mem.Ptr) {
		at, next = next, next.Add(bytes)
		return at
	}
	t.scores, t.staged = take(kernel.StridedRows*scoreStride), take(stagedBytes)
	t.terms = mem.Slice[float32](take(scoreStride), scoreStride/4)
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

func (t *unitTask) scale() float32 { return max(t.job.scale, -t.job.scale) }

// exponentScale turns a score into a power of two. Under a bias, the scores have been scaled already.
func (t *unitTask) exponentScale() float32 {
	if t.job.bias.Empty() {
		return math.Log2E * t.scale()
	}
	return math.Log2E
}

func (t *unitTask) call(routine func(*rows.Args), args rows.Args) {
	args.P[1] = t.exponentScale()
	t.scratch.Rows.Args = args
	rows.Call(routine, &t.scratch.Rows.Args)
}

func (t *unitTask) attendAll() {
	t.loadQueries()
	for block := t.unit.blocks.first; block < t.unit.blocks.end; block++ {
		t.find(block)
		continuing, fresh := t.splitRows(block)
		t.attend(continuing, t.latest)
		t.merge(continuing, t.latest)
		t.attend(fresh, t.merged)
	}
	t.finish()
}

func (t *unitTask) mergeShared() {
	for block := t.unit.blocks.first; block < t.unit.blocks.end; block++ {
		p := t.sharedPartial(block)
		if block == t.unit.blocks.first {
			t.merged = p
			continue
		}
		continuing, fresh := t.splitRows(block)
		t.copyPartial(t.latest, p, fresh)
		t.merge(continuing, p)
		t.copyPartial(t.merged, t.latest, fresh)
	}
	t.finish()
}

func (t *unitTask) copyPartial(to, from partial, rows span) {
	if rows.size() == 0 {
		return
	}
	to, from = t.from(to, rows.first), t.from(from, rows.first)
	move := func(to, from mem.Ptr, bytes int) { copy(mem.Slice[byte](to, bytes), mem.Slice[byte](from, bytes)) }
	move(to.top, from.top, 4*rows.size())
	move(to.total, from.total, 4*rows.size())
	move(to.values, from.values, rows.size()*t.job.valueStride())
}

// seen returns the keys that one of the unit's tokens attends to.
func (t *unitTask) seen(token int) span { return t.job.seen(t.unit.sequence, t.unit.token0+token) }

// firstRowWhose returns the first row whose keys pass a test, which all later rows pass too.
func (t *unitTask) firstRowWhose(test func(keys span) bool) int {
	return t.group * sort.Search(t.unit.token1-t.unit.token0, func(token int) bool { return test(t.seen(token)) })
}

// rowsThatSee returns the rows that attend to any of a block's keys.
func (t *unitTask) rowsThatSee(block int) span {
	return span{
		t.firstRowWhose(func(keys span) bool { return keys.end > block*blockKeys }),
		t.firstRowWhose(func(keys span) bool { return keys.first >= (block+1)*blockKeys }),
	}
}

// splitRows divides those into the rows that have seen an earlier block, and the rest.
func (t *unitTask) splitRows(block int) (continuing, fresh span) {
	all := t.rowsThatSee(block)
	split := max(all.first, t.firstRowWhose(func(keys span) bool { return keys.first >= block*blockKeys }))
	return span{all.first, split}, span{split, all.end}
}

// find makes a block the one at hand: in its cache, or else in scratch.
func (t *unitTask) find(block int) {
	j, s, head := t.job, t.unit.sequence, t.unit.kvHead
	t.firstKey = block * blockKeys
	if s.cache != nil {
		held := j.blocks[s.blocksAt+block]
		t.layout, t.memory = &held.layout, held.head(head)
		t.nextMemory = j.memoryAfter(t.unit, block)
		return
	}
	t.nextMemory = t.staged
	t.layout, t.memory = &j.layout, t.staged
	first, end := t.seenInBlock(0).first, t.seenInBlock(t.rows-1).end
	keys := span{s.firstKey + t.firstKey + first, s.firstKey + t.firstKey + end}
	t.layout.write(t.routines, &t.scratch.Rows, t.staged, first, &j.k, &j.v, keys, head)
}

// merge takes some rows of a block's partial into t.merged. It spoils the statistics of the next few rows, in both.
func (t *unitTask) merge(some span, p partial) {
	if some.size() == 0 {
		return
	}
	all, more, stride := t.from(t.merged, some.first), t.from(p, some.first), t.job.valueStride()
	t.call(t.routines.Rebase, rows.Args{Y: all.total, A: all.top, B: more.total, C: more.top, Rows: 1, Count: wholeBlocks(some.size())})
	t.call(t.routines.Blend, rows.Args{
		Y: all.values, A: more.values, B: more.total, C: more.top,
		YStride: stride, AStride: stride, BStride: 4, CStride: 4, Rows: some.size(), Count: stride / 4,
	})
}

// finish divides by the sums of the weights, and stores y.
func (t *unitTask) finish() {
	size, stride := t.job.layout.valueSize, t.job.valueStride()
	blind := t.firstRowWhose(func(keys span) bool { return keys.size() > 0 })
	clear(mem.Slice[byte](t.merged.values, blind*stride))
	totals := mem.Slice[float32](t.merged.total, t.rows)
	clear(totals[:blind])
	for row, total := range totals {
		totals[row] = inverse(float64(total))
	}
	t.call(t.routines.ScaleRows, rows.Args{
		Y: t.merged.values, A: t.merged.values, B: t.merged.total, YStride: stride, AStride: stride, BStride: 4, Rows: t.rows, Count: stride / 4,
	})
	values := view.Dense(view.Float32, t.rows, size, stride/4, t.merged.values)
	for g := range t.group {
		t.routines.Copy(&t.scratch.Rows, t.headOf(&t.job.y, g, size), values.Slice(g, t.rows, 0, size).EveryNthRow(t.group))
	}
}
