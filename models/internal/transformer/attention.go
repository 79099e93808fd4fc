package transformer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// attention is the usual mixer.
type attention struct {
	pattern
	heads, kvHeads, headSize int
	scale                    float32 // of the scores; 0: 1/√headSize
	qkv, output              *projection
	queryNorm, keyNorm       norm

	normalizesValues bool // with no gain
	keysAreValues    bool // before their norms
	isGated          bool // whether each head's queries are followed by a gate for its result

	// A block that borrows has only queries, and reads the keys and values of an earlier one, which lends.
	borrows, lends bool
	lender         int

	headGains []float32 // for each column of q and k
}

// A pattern is which tokens a block sees, and how it tells their places.
type pattern struct {
	window          int       // 0: none
	frequencies     []float64 // nil: no RoPE
	longFrequencies []float64 // that a long text has instead, or nil
	gain            float64   // of the values that RoPE turns; 0: none
	adjacentPairs   bool      // in RoPE
}

func (a *attention) queries() int { return a.heads * a.headSize }

// ownKeys returns the columns of k, and of v.
func (a *attention) ownKeys() int {
	if a.borrows {
		return 0
	}
	return a.kvHeads * a.headSize
}

func (a attention) load(l *loader, at string) mixer { return a.loaded(l, at) }

func (a attention) loaded(l *loader, at string) attention {
	if l.err == nil && (a.headSize < 1 || a.heads%a.kvHeads != 0) {
		l.err = fmt.Errorf("the model's %d heads of %d values do not fit its %d KV heads",
			a.heads, a.headSize, a.kvHeads)
	}
	a.qkv = a.loadInputLayer(l, at)
	a.headGains = slices.Repeat(l.norm(at, a.queryNorm, a.headSize).gain, a.heads)
	if !a.borrows {
		a.headGains = append(a.headGains, slices.Repeat(l.norm(at, a.keyNorm, a.headSize).gain, a.kvHeads)...)
	}
	a.output = l.projection(at, a.output, a.queries(), l.Width)
	if a.gain != 0 && 2*len(a.frequencies) == a.headSize { // on whole heads, the gain is one of the scores
		scale := a.gain * a.gain / math.Sqrt(float64(a.headSize))
		a.scale = cmp.Or(float32(a.gain*a.gain*float64(a.scale)), float32(scale))
		a.gain = 0
	}
	return a
}

// loadInputLayer gives the queries, keys, values and gates, as far as there are any, in that order.
func (a *attention) loadInputLayer(l *loader, at string) *projection {
	queries, keys, stems := a.queries(), a.ownKeys(), a.qkv.stems
	switch {
	case a.borrows:
		return l.projection(at, layer(a.qkv.biased, stems[0]), l.Width, queries)
	case a.keysAreValues:
		return l.projection(at, layer(a.qkv.biased, stems[:2]...), l.Width, queries, keys)
	case !a.isGated:
		return l.projection(at, a.qkv, l.Width, queries, keys, keys)
	}
	var ofQueries, ofGates []run
	l.checkShape(at+stems[0]+".weight", 2*queries, l.Width)
	for head := 0; head < a.heads && l.err == nil; head++ {
		ofQueries = append(ofQueries, run{0, 2 * head * a.headSize, a.headSize})
		ofGates = append(ofGates, run{0, (2*head + 1) * a.headSize, a.headSize})
	}
	order := slices.Concat(ofQueries, []run{{1, 0, keys}, {2, 0, keys}}, ofGates)
	return l.projection(at, a.qkv.inOrder(order...), l.Width, 2*queries, keys, keys)
}

func (a attention) mix(p *Pass, block int, x tensor.Matrix, onlyWanted bool) branch {
	q, k, v, gate := a.project(p, x)
	op := nn.Attention{
		Heads: a.heads, KVHeads: a.kvHeads, Causal: p.Causal, Scale: a.scale, Window: a.window,
		Bias: p.bias, Lengths: p.counts, Pool: p.pool,
	}
	// The operator takes fewer queries than keys to be the last tokens, which matters only if places do.
	ignoresPlaces := !p.Causal && a.window == 0 && p.bias.Rows() == 0
	if onlyWanted && (ignoresPlaces || p.wantsOnlyEnds()) {
		q, gate = p.keepWanted(q), p.keepWanted(gate)
		op.Lengths = p.wanted
	}
	y := q
	if p.roundsInputs() && !a.isGated {
		y = p.layerInput(&p.normed, q.Rows(), q.Cols())
	}
	if p.sequences[0].State == nil {
		k, v = a.share(p, block, k, v)
		op.KeyLengths = p.lengths
		p.check(op.Forward(y, q, k, v))
	} else {
		a.remember(p, block, k, v)
		p.check(op.ForwardCached(y, q, p.caches...))
	}
	if a.isGated {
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
	if a.normalizesValues {
		raw := v
		if a.keysAreValues {
			raw = k
		}
		p.check(nn.RMSNormHeads(v, raw, a.headSize, nil, p.epsilon, p.pool))
	}
	a.place(p, columns(all, 0, queries+keys))
	return q, k, v, gate
}

// place normalizes and turns the queries and keys, which lie side by side.
func (a *attention) place(p *Pass, qk tensor.Matrix) {
	if len(a.headGains) > 0 {
		p.check(nn.RMSNormHeads(qk, qk, a.headSize, a.headGains, p.epsilon, p.pool))
	}
	rope := nn.RoPE{HeadSize: a.headSize, Adjacent: a.adjacentPairs, Gain: float32(a.gain), Pool: p.pool}
	turn := func(frequencies []float64, first, count int) {
		rope.Frequencies = frequencies
		p.check(rope.Apply(Rows(qk, first, count), Rows(qk, first, count), p.positions[first:][:count]))
	}
	switch {
	case a.frequencies == nil:
	case a.longFrequencies == nil || !slices.ContainsFunc(p.sequences, p.isLong):
		turn(a.frequencies, 0, qk.Rows())
	default:
		first := 0
		for i, count := range p.counts {
			if p.isLong(p.sequences[i]) {
				turn(a.longFrequencies, first, count)
			} else {
				turn(a.frequencies, first, count)
			}
			first += count
		}
	}
}

// share passes keys and values from a block that lends to those that borrow, where there are no caches to do so.
func (a *attention) share(p *Pass, block int, k, v tensor.Matrix) (keys, values tensor.Matrix) {
	width := a.kvHeads * a.headSize
	switch {
	case a.borrows:
		block = a.lender
	case !a.lends:
		return k, v
	}
	p.lent = append(p.lent, make([]Buffer, len(p.stack)-len(p.lent))...)
	both := p.lent[block].Matrix(p.tokens(), 2*width)
	keys, values = columns(both, 0, width), columns(both, width, width)
	if a.lends {
		p.check(cmp.Or(k.ReadRows(keys, 0), v.ReadRows(values, 0)))
	}
	return keys, values
}

// remember appends each sequence's keys and values to its cache, and lists those in p.caches.
func (a *attention) remember(p *Pass, block int, k, v tensor.Matrix) {
	if a.borrows {
		block = a.lender
	}
	p.caches = p.caches[:0]
	for i, s := range p.sequences {
		own, _ := s.State.memories[block].(*keysAndValues)
		p.caches = append(p.caches, own.cache)
		seen := float64(s.State.length+p.lengths[i]) - float64(p.counts[i]-1)/2
		if a.window > 0 {
			seen = min(seen, float64(a.window))
		}
		p.Operations += 4 * float64(p.counts[i]*a.queries()) * seen
	}
	if !a.borrows { // A key touches a cache line for each of its values, so several sequences share the threads.
		p.forEachSequence(func(i int) error { return p.caches[i].AppendOn(p.rowsOf(i, k), p.rowsOf(i, v), p.pool) })
	}
}
