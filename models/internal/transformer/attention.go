package transformer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

type attention struct {
	family.Attention
	qkv, output *projection
	headGains   []float32 // for each column of q and k
}

func (a *attention) queries() int { return a.Heads * a.HeadSize }

// ownKeys returns the columns of k, and of v.
func (a *attention) ownKeys() int {
	if a.Borrows {
		return 0
	}
	return a.KVHeads * a.HeadSize
}

func (a attention) remembers() seqstate.Part {
	if a.Borrows {
		return nil
	}
	return seqstate.Attention{Heads: a.KVHeads, HeadSize: a.HeadSize, Window: a.Window}
}

func (l *loader) attention(at string, described family.Attention) attention {
	a := attention{Attention: described}
	if l.Err == nil && (a.HeadSize < 1 || a.Heads%a.KVHeads != 0) {
		l.Err = fmt.Errorf("the model's %d heads of %d values do not fit its %d KV heads",
			a.Heads, a.HeadSize, a.KVHeads)
	}
	a.qkv = a.loadInputLayer(l, at)
	a.headGains = slices.Repeat(l.norm(at, a.QueryNorm, a.HeadSize).gain, a.Heads)
	if !a.Borrows {
		a.headGains = append(a.headGains, slices.Repeat(l.norm(at, a.KeyNorm, a.HeadSize).gain, a.KVHeads)...)
	}
	a.output = l.projection(at, a.Output, a.queries(), l.Width)
	if a.Gain != 0 && 2*len(a.Frequencies) == a.HeadSize { // on whole heads, the gain is one of the scores
		scale := a.Gain * a.Gain / math.Sqrt(float64(a.HeadSize))
		a.Scale = cmp.Or(float32(a.Gain*a.Gain*float64(a.Scale)), float32(scale))
		a.Gain = 0
	}
	return a
}

// loadInputLayer gives the queries, keys, values and gates, as far as there are any, in that order.
func (a *attention) loadInputLayer(l *loader, at string) *projection {
	queries, keys, all := a.queries(), a.ownKeys(), a.QKV
	switch {
	case a.Borrows:
		all.Stems = all.Stems[:1]
		return l.projection(at, all, l.Width, queries)
	case a.KeysAreValues:
		all.Stems = all.Stems[:2]
		return l.projection(at, all, l.Width, queries, keys)
	case !a.IsGated:
		return l.projection(at, all, l.Width, queries, keys, keys)
	}
	var ofQueries, ofGates []family.Run
	l.CheckShape(at+all.Stems[0]+".weight", 2*queries, l.Width)
	for head := 0; head < a.Heads && l.Err == nil; head++ {
		ofQueries = append(ofQueries, family.Run{First: 2 * head * a.HeadSize, Count: a.HeadSize})
		ofGates = append(ofGates, family.Run{First: (2*head + 1) * a.HeadSize, Count: a.HeadSize})
	}
	order := slices.Concat(ofQueries, []family.Run{{Stem: 1, Count: keys}, {Stem: 2, Count: keys}}, ofGates)
	return l.projection(at, all.InOrder(order...), l.Width, 2*queries, keys, keys)
}

func (a attention) mix(p *Pass, block int, x tensor.Matrix, onlyWanted bool) branch {
	q, k, v, gate := a.project(p, x)
	op := nn.Attention{
		Heads: a.Heads, KVHeads: a.KVHeads, Causal: p.Causal, Scale: a.Scale, Window: a.Window,
		Bias: p.bias, Lengths: p.counts, Pool: p.pool,
	}
	// The operator takes fewer queries than keys to be the last tokens, which matters only if places do.
	ignoresPlaces := !p.Causal && a.Window == 0 && p.bias.Rows() == 0
	if onlyWanted && (ignoresPlaces || p.wantsOnlyEnds()) {
		q, gate = p.keepWanted(q), p.keepWanted(gate)
		op.Lengths = p.wanted
	}
	y := q
	if p.layers().readBF16 && !a.IsGated {
		y = p.layerInput(&p.normed, q.Rows(), q.Cols())
	}
	switch {
	case p.sequences[0].State == nil:
		k, v = a.share(p, block, k, v)
		op.KeyLengths = p.lengths
		p.check(op.Forward(y, q, k, v))
	case len(p.sequences[0].Leaves) > 0:
		a.count(p)
		p.attendWithLeaves(op, block, y, q, k, v)
	default:
		a.count(p)
		a.remember(p, block, k, v)
		p.check(op.ForwardCached(y, q, p.caches...))
	}
	if a.IsGated {
		y = p.layerInput(&p.normed, q.Rows(), q.Cols())
		p.check(nn.SigmoidGate(y, gate, q, p.pool))
	}
	return branch{y, a.output}
}

// project returns views of one matrix. Those that the block lacks have no columns.
func (a *attention) project(p *Pass, x tensor.Matrix) (q, k, v, gate tensor.Matrix) {
	queries, keys, given := a.queries(), a.ownKeys(), a.qkv.layer.Out()
	all := p.wide.Matrix(x.Rows(), max(given, queries+2*keys))
	p.project(a.qkv, columns(all, 0, given), x)
	q = columns(all, 0, queries)
	k = columns(all, queries, keys)
	v = columns(all, queries+keys, keys)
	gate = columns(all, queries+2*keys, all.Cols()-queries-2*keys)
	if a.NormalizesValues {
		raw := v
		if a.KeysAreValues {
			raw = k
		}
		p.check(nn.RMSNormHeads(v, raw, a.HeadSize, nil, p.Epsilon, p.pool))
	}
	a.place(p, columns(all, 0, queries+keys))
	return q, k, v, gate
}

// place normalizes and turns the queries and keys, which lie side by side.
func (a *attention) place(p *Pass, qk tensor.Matrix) {
	if len(a.headGains) > 0 {
		p.check(nn.RMSNormHeads(qk, qk, a.HeadSize, a.headGains, p.Epsilon, p.pool))
	}
	rope := nn.RoPE{HeadSize: a.HeadSize, Adjacent: a.AdjacentPairs, Gain: float32(a.Gain), Pool: p.pool}
	turn := func(frequencies []float64, first, count int) {
		rope.Frequencies = frequencies
		p.check(rope.Apply(Rows(qk, first, count), Rows(qk, first, count), p.positions[first:][:count]))
	}
	switch {
	case a.Frequencies == nil:
	case a.LongFrequencies == nil || !slices.ContainsFunc(p.sequences, p.isLong):
		turn(a.Frequencies, 0, qk.Rows())
	default:
		first := 0
		for i, count := range p.counts {
			if p.isLong(p.sequences[i]) {
				turn(a.LongFrequencies, first, count)
			} else {
				turn(a.Frequencies, first, count)
			}
			first += count
		}
	}
}

// share passes keys and values from a block that lends to those that borrow, where there are no caches to do so.
func (a *attention) share(p *Pass, block int, k, v tensor.Matrix) (keys, values tensor.Matrix) {
	width := a.KVHeads * a.HeadSize
	switch {
	case a.Borrows:
		block = a.Lender
	case !a.Lends:
		return k, v
	}
	p.lent = append(p.lent, make([]Buffer, len(p.stack)-len(p.lent))...)
	both := p.lent[block].Matrix(p.tokens(), 2*width)
	keys, values = columns(both, 0, width), columns(both, width, width)
	if a.Lends {
		p.check(cmp.Or(k.ReadRows(keys, 0), v.ReadRows(values, 0)))
	}
	return keys, values
}

// remember appends each sequence's keys and values to its cache, and lists those in p.caches.
func (a *attention) remember(p *Pass, block int, k, v tensor.Matrix) {
	if a.Borrows {
		block = a.Lender
	}
	p.caches = p.caches[:0]
	for _, s := range p.sequences {
		p.caches = append(p.caches, s.State.Cache(block))
	}
	if !a.Borrows { // A key touches a cache line for each of its values, so several sequences share the threads.
		p.forEachSequence(func(i int) error { return p.caches[i].AppendOn(p.rowsOf(i, k), p.rowsOf(i, v), p.pool) })
	}
}

// count adds up the arithmetic of attending to the caches.
func (a *attention) count(p *Pass) {
	for i, s := range p.sequences {
		seen := float64(s.State.Len()+p.lengths[i]) - float64(p.counts[i]-1)/2
		if a.Window > 0 {
			seen = min(seen, float64(a.Window))
		}
		p.Operations += 4 * float64(p.counts[i]*a.queries()) * seen
	}
}
