package transformer

import (
	"slices"

	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// attend returns a block's attention, before its output layer. From the last block it returns only the wanted rows.
func (p *Pass) attend(block int, x tensor.Matrix) tensor.Matrix {
	b := &p.stack[block]
	queries, keys := p.heads*p.headSize, p.kvHeads*p.headSize
	all := p.wide.Matrix(x.Rows(), queries+2*keys)
	q, k, v, qk := columns(all, 0, queries), columns(all, queries, keys), columns(all, queries+keys, keys), columns(all, 0, queries+keys)
	p.apply(b.qkv, all, x, false)
	if len(b.headGains) > 0 {
		p.do(nn.RMSNormHeads(qk, qk, p.headSize, b.headGains, p.epsilon, p.pool))
	}
	if b.frequencies != nil {
		p.do(nn.RoPE{HeadSize: p.headSize, Frequencies: b.frequencies, Adjacent: p.adjacentPairs, Pool: p.pool}.Apply(qk, qk, p.positions))
	}

	a := nn.Attention{Heads: p.heads, KVHeads: p.kvHeads, Causal: p.Causal, Scale: p.scoreScale, Window: b.window, Bias: p.bias, Lengths: p.lengths, Pool: p.pool}
	narrows := block == len(p.stack)-1 && !slices.Equal(p.wanted, p.lengths)
	// Attention takes fewer queries than keys to be the last tokens.
	seesAlike := !p.Causal && b.window == 0 && p.bias.Rows() == 0
	narrowsFirst := narrows && (seesAlike || !slices.ContainsFunc(p.sequences, func(s Sequence) bool { return s.To < len(s.Tokens) }))
	if narrowsFirst {
		q, a.Lengths = p.keepWanted(q), p.wanted
	}
	if p.sequences[0].Caches == nil {
		a.KeyLengths = p.lengths
		p.do(a.Forward(q, q, k, v))
	} else {
		p.remember(block, k, v)
		p.do(a.ForwardCached(q, q, p.caches...))
	}
	if narrows && !narrowsFirst {
		return p.keepWanted(q)
	}
	return q
}

// remember appends each sequence's keys and values to its cache. A key touches a cache line for each of its values, so several sequences share the threads.
func (p *Pass) remember(block int, k, v tensor.Matrix) {
	p.caches, p.starts = p.caches[:0], p.starts[:0]
	row := 0
	for _, s := range p.sequences {
		count := len(s.Tokens)
		p.caches, p.starts, row = append(p.caches, s.Caches[block]), append(p.starts, row), row+count
		seen := float64(s.Caches[block].Len()) + float64(count+1)/2
		if p.stack[block].window > 0 {
			seen = min(seen, float64(p.stack[block].window))
		}
		p.Operations += 4 * float64(count*p.heads*p.headSize) * seen
	}
	p.errs = slices.Grow(p.errs[:0], len(p.caches))[:len(p.caches)]
	p.do(p.pool.For(len(p.caches), func(i, _ int) {
		p.errs[i] = p.caches[i].AppendOn(Rows(k, p.starts[i], p.lengths[i]), Rows(v, p.starts[i], p.lengths[i]), p.pool)
	}))
	for i, err := range p.errs {
		if err != nil && p.err == nil {
			p.err, p.Culprit = err, i
		}
	}
}
