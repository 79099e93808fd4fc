package nn

import (
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
)

// seenInBlock returns the keys of the block at hand that a row attends to.
func (t *unitTask) seenInBlock(row int) span {
	keys := t.seen(t.tokenOf(row))
	return span{max(keys.first-t.firstKey, 0), min(keys.end-t.firstKey, blockKeys)}
}

// tokenOf spares the usual encoder a division for each row.
func (t *unitTask) tokenOf(row int) int {
	if t.group == 1 {
		return row
	}
	return row / t.group
}

// attend computes some rows' partial for the block at hand, a tile at a time.
func (t *unitTask) attend(some span, into partial) {
	row := some.first
	for tiles := engine.CeilDiv(some.size(), kernel.StridedRows); tiles > 0; tiles-- {
		var room [kernel.StridedRows]span
		seen := room[:engine.CeilDiv(some.end-row, tiles)]
		last := len(seen) - 1
		seen[0], seen[last] = t.seenInBlock(row), t.seenInBlock(row+last)
		for i := 1; i < last; i++ {
			seen[i] = seen[0]
			if seen[0] != seen[last] {
				seen[i] = t.seenInBlock(row + i)
			}
		}
		out := t.from(into, row)
		t.weigh(row, seen, out)
		t.mix(seen, out.values)
		t.scratch.Courtesy.Spend(len(seen) * seen[0].size() * (t.layout.keySize + t.layout.valueSize))
		row += len(seen)
	}
}

// weigh turns a tile's queries into weights, in t.scores. A hidden key adds exactly 0 to its
// row's sum, so the bits do not depend on how many of those the tile's other rows bring in.
func (t *unitTask) weigh(row int, seen []span, out partial) {
	a, layout := &t.scratch.Strided, t.layout
	keys := span{seen[0].first &^ (rows.Block - 1), wholeBlocks(seen[len(seen)-1].end)}
	a.X, a.XStride, a.WStride, a.OutStride = t.queries.Ptr(row, 0), t.queries.RowBytes(), pageKeys*layout.keyType.Size(), scoreStride
	a.Steps, a.Continues = layout.keySize, false
	a.Next = kernel.RegionAt(layout.value(t.memory, keys.first), keys.size()*layout.valueStride())
	for key := keys.first; key < keys.end; key = key&^(pageKeys-1) + pageKeys {
		a.W, a.Out = layout.key(t.memory, key), t.scores.Add(4*key)
		kernel.Float32(t.job.level).Multiply(a, layout.keyType, len(seen), min(pageKeys-key%pageKeys, keys.end-key))
	}
	for i, own := range seen {
		if own == keys && t.job.bias.Empty() {
			continue
		}
		scores := mem.Slice[float32](t.scores.Add(i*scoreStride), keys.end)
		if !t.job.bias.Empty() {
			t.addBias(scores[keys.first:], row+i, t.firstKey+keys.first)
		}
		fill(scores[keys.first:own.first], minusInf)
		fill(scores[own.end:], minusInf)
	}
	first := t.scores.Add(4 * keys.first)
	w := &t.scratch.Rows.Args
	w.Y, w.A, w.B, w.C = first, first, out.top, out.total
	w.YStride, w.AStride, w.BStride, w.CStride = scoreStride, scoreStride, 4, 4
	w.Rows, w.Count, w.P[1] = len(seen), keys.size(), t.exponentScale()
	// In two passes the rows overlap. In one, each would wait for its own highest score.
	rows.Call(t.routines.Largest, w)
	rows.Call(t.routines.Exponentiate, w)
}

// addBias scales a row's scores for the keys from one on, and adds their bias.
func (t *unitTask) addBias(scores []float32, row, key int) {
	u, table, token := t.unit, &t.job.bias, t.tokenOf(row)
	head, terms := u.kvHead*t.group+row-token*t.group, t.terms[:len(scores)]
	column := table.Cols()/2 + key - u.sequence.position(u.token0+token)
	inside := span{min(max(-column, 0), len(terms)), min(max(table.Cols()-column, 0), len(terms))}
	fill(terms[:inside.first], table.At(head, 0))
	fill(terms[inside.end:], table.At(head, table.Cols()-1))
	if inside.size() > 0 {
		t.routines.Copy(&t.scratch.Rows, vector(terms[inside.first:inside.end]), table.Slice(head, head+1, column+inside.first, column+inside.end))
	}
	factors := t.terms[blockKeys:]
	factors[0], factors[1] = t.scale(), 1
	t.call(t.routines.Blend, rows.Args{Y: mem.Start(scores), A: mem.Start(terms), B: mem.Start(factors), C: mem.Start(factors[1:]), Rows: 1, Count: len(scores)})
}

// mix sums the weighted values. Each row takes part for its own keys only: a weight of 0 would not hide a NaN.
func (t *unitTask) mix(seen []span, out mem.Ptr) {
	a, stride := &t.scratch.Strided, t.job.valueStride()
	a.XStride, a.WStride, a.OutStride = scoreStride, t.layout.valueStride(), stride
	a.Next = kernel.RegionAt(t.nextMemory, (seen[0].size()&^(rows.Block-1))*t.layout.valueStride())
	a.Continues = seen[0].first != seen[len(seen)-1].first
	if a.Continues {
		clear(mem.Slice[byte](out, len(seen)*stride))
	}
	var active span // of rows
	for key := seen[0].first; active.first < len(seen); {
		for active.end < len(seen) && seen[active.end].first <= key {
			active.end++
		}
		next := seen[active.first].end
		if active.end < len(seen) {
			next = min(next, seen[active.end].first)
		}
		a.X, a.W, a.Out = t.scores.Add(active.first*scoreStride+4*key), t.layout.value(t.memory, key), out.Add(active.first*stride)
		a.Steps = next - key
		kernel.Float32(t.job.level).Multiply(a, t.layout.valueType, active.size(), stride/4)
		a.Continues, key = true, next
		for active.first < len(seen) && seen[active.first].end <= key {
			active.first++
		}
	}
}
