package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// maxBatch bounds the prompts' tokens in one pass, and with them its memory.
const maxBatch = 512

// A sequence is the state of one text.
type sequence struct {
	caches  []*nn.Cache // by block
	pending []int       // tokens that have not been through the model
	logits  []float32   // for the next token, once none is pending; valid until the next pass
}

func newSequence(m *model) (*sequence, error) {
	s := &sequence{caches: make([]*nn.Cache, m.blocks)}
	for i := range s.caches {
		var err error
		s.caches[i], err = nn.NewCache(m.kvHeads, m.headSize, tensor.Float32)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *sequence) length() int { return s.caches[0].Len() }

// rewind goes back to the first n tokens.
func (s *sequence) rewind(n int) (err error) {
	for _, cache := range s.caches {
		err = errors.Join(err, cache.Truncate(n))
	}
	return err
}

func (s *sequence) close() {
	for _, cache := range s.caches {
		cache.Close()
	}
}

// A pass takes tokens of several sequences through the model together, a row for each. It keeps the first error.
type pass struct {
	*model
	sequences          []*sequence
	lengths, positions []int
	caches             []*nn.Cache
	pool               *pool.Pool
	err                error

	state, normed, qkv, wide, logits buffer
}

// A buffer is memory for a matrix, which is reused.
type buffer []float32

func (b *buffer) matrix(rows, cols int) tensor.Matrix {
	*b = slices.Grow((*b)[:0], rows*cols)[:rows*cols]
	return tensor.Of(rows, cols, *b)
}

func rowsOf(m tensor.Matrix, first, count int) tensor.Matrix {
	return m.Slice(first, first+count, 0, m.Cols())
}

func columnsOf(m tensor.Matrix, first, count int) tensor.Matrix {
	return m.Slice(0, m.Rows(), first, first+count)
}

func (p *pass) do(err error) { p.err = cmp.Or(p.err, err) }

// run feeds the sequences some of their pending tokens, and gives logits to those that then have none.
func (p *pass) run(sequences ...*sequence) error {
	x := p.begin(sequences)
	for i, b := range p.stack {
		mixed := p.attend(i, x)
		if i == len(p.stack)-1 { // from here on, only the tokens that give logits matter
			x, mixed = p.lastRows(x), p.lastRows(mixed)
		}
		p.apply(b.output, x, mixed, true)

		both := p.wide.matrix(x.Rows(), 2*p.hidden)
		gated := columnsOf(both, 0, p.hidden)
		p.apply(b.gateUp, both, p.normalize(x, b.feedForwardNorm), false)
		p.do(nn.Gate(gated, gated, columnsOf(both, p.hidden, p.hidden), linear.SiLU, p.pool))
		p.apply(b.down, x, gated, true)
	}
	p.apply(p.head, p.logits.matrix(x.Rows(), p.vocabulary), p.normalize(x, p.finalNorm), false)
	logits := p.logits
	for _, s := range p.sequences {
		if len(s.pending) == 0 {
			s.logits, logits = logits[:p.vocabulary], logits[p.vocabulary:]
		}
	}
	return p.err
}

// begin chooses the pass's tokens and its pool, and returns their embeddings.
func (p *pass) begin(sequences []*sequence) tensor.Matrix {
	p.sequences, p.lengths, p.positions = sequences, p.lengths[:0], p.positions[:0]
	for _, s := range sequences {
		n := min(len(s.pending), max(maxBatch-len(p.positions), 1))
		p.lengths = append(p.lengths, n)
		for i := range n {
			p.positions = append(p.positions, s.length()+i)
		}
	}
	p.pool = p.batchPool
	if len(p.positions) == 1 {
		p.pool = p.rowPool
	}
	x, row := p.state.matrix(len(p.positions), p.width), 0
	for i, s := range sequences {
		for _, token := range s.pending[:p.lengths[i]] {
			p.do(p.embed(rowsOf(x, row, 1), token))
			row++
		}
		s.pending = s.pending[p.lengths[i]:]
	}
	return x
}

// attend returns a block's attention, before its output layer.
func (p *pass) attend(block int, x tensor.Matrix) tensor.Matrix {
	b, queries, keys := &p.stack[block], p.heads*p.headSize, p.kvHeads*p.headSize
	all := p.qkv.matrix(x.Rows(), queries+2*keys)
	q, k, v, qk := columnsOf(all, 0, queries), columnsOf(all, queries, keys), columnsOf(all, queries+keys, keys), columnsOf(all, 0, queries+keys)
	p.apply(b.qkv, all, p.normalize(x, b.attentionNorm), false)
	if p.headNorms {
		p.normalizeHeads(q, b.queryNorm)
		p.normalizeHeads(k, b.keyNorm)
	}
	rope := p.rope
	rope.Pool = p.pool
	p.do(rope.Apply(qk, qk, p.positions))

	p.caches = p.caches[:0]
	row := 0
	for i, s := range p.sequences {
		p.do(s.caches[block].Append(rowsOf(k, row, p.lengths[i]), rowsOf(v, row, p.lengths[i])))
		p.caches, row = append(p.caches, s.caches[block]), row+p.lengths[i]
	}
	p.do(nn.Attention{Heads: p.heads, KVHeads: p.kvHeads, Causal: true, Lengths: p.lengths, Pool: p.pool}.ForwardCached(q, q, p.caches...))
	return q
}

// lastRows moves the last row of each sequence that has nothing pending to the top of m, and returns those.
func (p *pass) lastRows(m tensor.Matrix) tensor.Matrix {
	kept, end := 0, 0
	for i, s := range p.sequences {
		end += p.lengths[i]
		if len(s.pending) > 0 {
			continue
		}
		kept++
		if kept < end {
			p.do(m.ReadRows(rowsOf(m, kept-1, 1), end-1))
		}
	}
	return rowsOf(m, 0, kept)
}

// apply computes y = x·Wᵀ + b, or adds that to y for a residual connection.
func (p *pass) apply(layer *linear.Layer, y, x tensor.Matrix, residual bool) {
	p.do(layer.ForwardWith(y, x, linear.Call{Pool: p.pool, Accumulate: residual}))
}

func (p *pass) normalize(x tensor.Matrix, gain []float32) tensor.Matrix {
	y := p.normed.matrix(x.Rows(), x.Cols())
	p.do(nn.RMSNorm(y, x, gain, p.epsilon, p.pool))
	return y
}

func (p *pass) normalizeHeads(m tensor.Matrix, gain []float32) {
	for first := 0; first < m.Cols(); first += p.headSize {
		one := columnsOf(m, first, p.headSize)
		p.do(nn.RMSNorm(one, one, gain, p.epsilon, p.pool))
	}
}

// feed runs passes until a sequence has its logits.
func (p *pass) feed(s *sequence, tokens ...int) error {
	for s.pending = tokens; len(s.pending) > 0 && p.err == nil; {
		p.do(p.run(s))
	}
	return p.err
}
