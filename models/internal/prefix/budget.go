// Package prefix owns the memory of sequences' states: how much there may be, and what is kept for later prompts.
package prefix

import (
	"cmp"
	"errors"
	"fmt"
	"sort"

	"github.com/packmul/packmul/internal/headroom"
	"github.com/packmul/packmul/models/internal/seqstate"
)

// ErrTooLong is decoder.ErrTooLong.
var ErrTooLong = errors.New("the request is too long")

const (
	// Where memory allows, the default budget is usualBytes, or what usualTokens take if that is more.
	usualBytes, usualTokens = 2 << 30, 4096
	// leastTokens fit the default budget however short memory is.
	leastTokens = 1024
)

// Limits are what a model's owner has asked for, or 0, and the model's own context.
type Limits struct {
	Bytes                   int64
	Context, ContextOfModel int
}

// A Budget bounds the states of running requests and kept prefixes. What several of them share counts for each.
type Budget struct {
	Bytes   int64
	Context int // that one request can have

	loneBytes    int64 // that a request may take while it runs alone
	askedContext int
	cost         seqstate.Cost
	claim        *headroom.Claim
}

// NewBudget must come after the weights are loaded, since the default is half of the memory that they leave.
func NewBudget(limits Limits, cost seqstate.Cost) (*Budget, error) {
	b := &Budget{askedContext: cmp.Or(limits.Context, limits.ContextOfModel), cost: cost}
	b.claim = headroom.Take(func(free int64) int64 { return cmp.Or(limits.Bytes, b.byDefault(limits, free)) })
	b.Bytes = b.claim.Bytes
	// A context that was asked for gets its memory, but only for a request that needs it.
	b.loneBytes = cmp.Or(limits.Bytes, max(b.Bytes, cost(limits.Context, true)))
	b.Context = sort.Search(b.askedContext, func(n int) bool { return cost(n+1, true) > b.loneBytes })
	if b.Context == 0 {
		b.Close()
		return nil, fmt.Errorf("a CacheBytes of %d is less than the %d that the shortest request takes",
			b.Bytes, cost(1, true))
	}
	return b, nil
}

func (b *Budget) byDefault(limits Limits, free int64) int64 {
	usual := max(usualBytes, b.cost(cmp.Or(limits.Context, usualTokens), true))
	least := b.cost(min(leastTokens, b.askedContext), true)
	return max(min(usual, free/2), least)
}

// Close lets other models have the memory.
func (b *Budget) Close() { b.claim.Release() }

// Drops reports whether a request that may reach so many tokens frees what its windows have passed.
// Small ones do not, so that any start of theirs can serve as a prefix.
func (b *Budget) Drops(tokens int) bool { return b.cost(tokens, false) > b.loneBytes/4 }

// Cost returns the bytes that such a request needs.
func (b *Budget) Cost(tokens int) int64 { return b.cost(tokens, b.Drops(tokens)) }

// Limit returns how many tokens a request's state can come to hold. The last token of an answer needs none.
func (b *Budget) Limit(prompt, maxTokens int) (int, error) {
	limit := b.Context
	if maxTokens > 0 {
		limit = min(b.askedContext, prompt+min(maxTokens, b.askedContext)-1)
	}
	switch {
	case prompt > b.Context && b.Context == b.askedContext:
		return 0, fmt.Errorf("%w: its prompt does not fit the context of %d tokens", ErrTooLong, b.Context)
	case max(prompt, limit) > b.Context:
		return 0, fmt.Errorf("%w: the caches' budget of %d bytes holds only %d tokens; shorten it, or raise CacheBytes",
			ErrTooLong, b.loneBytes, b.Context)
	}
	return limit, nil
}
