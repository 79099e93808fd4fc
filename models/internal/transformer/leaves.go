package transformer

import (
	"slices"

	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// TakesLeaves reports whether a sequence may have Leaves. A recurrence keeps to one chain, and so do shared caches.
func (m *Model) TakesLeaves() bool {
	return !slices.ContainsFunc(m.stack, func(b block) bool {
		a, isAttention := b.mixer.(attention)
		return !isAttention || a.Borrows
	})
}

// trunk returns how many of a sequence's tokens are no leaves.
func (s *Sequence) trunk() int { return len(s.Tokens) - len(s.Leaves) }

// attendWithLeaves gives each leaf its true place in the cache while it attends, since the sums follow a key's place.
func (p *Pass) attendWithLeaves(op nn.Attention, block int, y, q, k, v tensor.Matrix) {
	s := &p.sequences[0]
	cache, trunk := s.State.Cache(block), s.trunk()
	appendRows := func(first, count int) {
		if err := cache.AppendOn(Rows(k, first, count), Rows(v, first, count), p.pool); err != nil {
			p.check(SequenceError{err, 0})
		}
	}
	op.Lengths = nil
	cached := 0
	for i, before := range s.Leaves {
		appendRows(cached, before-cached)
		appendRows(trunk+i, 1)
		p.check(op.ForwardCached(Rows(y, trunk+i, 1), Rows(q, trunk+i, 1), cache))
		p.check(cache.Truncate(s.State.Len() + before))
		cached = before
	}
	appendRows(cached, trunk-cached)
	p.check(op.ForwardCached(Rows(y, 0, trunk), Rows(q, 0, trunk), cache))

	p.leaves = slices.Grow(p.leaves, len(p.stack)-len(p.leaves))[:len(p.stack)]
	own := &p.leaves[block]
	own.keys = own.keyBuffer.Matrix(len(s.Leaves), k.Cols())
	own.values = own.valueBuffer.Matrix(len(s.Leaves), v.Cols())
	p.check(k.ReadRows(own.keys, trunk))
	p.check(v.ReadRows(own.values, trunk))
}

// leafRows has what one block would remember of each leaf.
type leafRows struct {
	keys, values           tensor.Matrix
	keyBuffer, valueBuffer Buffer
}

// Graft adds one of the last run's leaves to its state, which has been rewound to the tokens before that leaf.
func (p *Pass) Graft(state *seqstate.State, leaf int) error {
	for block, own := range p.leaves {
		err := state.Cache(block).AppendOn(Rows(own.keys, leaf, 1), Rows(own.values, leaf, 1), pool.Serial())
		if err != nil {
			return err
		}
	}
	state.Settle(1)
	return nil
}
