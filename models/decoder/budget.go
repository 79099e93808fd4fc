package decoder

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/packmul/packmul/models/internal/transformer"
)

const (
	usualBudget = 2 << 30
	usualTokens = 4096
	// maxPrefixes bounds the search for the longest.
	maxPrefixes = 256
)

// A budget shares the caches' bytes among running jobs and kept prefixes. A block that several of them share counts for each.
type budget struct {
	total      int64
	ownContext int // that was asked for
	context    int // that one job can have
	windows    []int
	blockBytes int64 // of one cache
	draftBytes int64 // of all the draft's caches, for one block of tokens

	promised int64 // to jobs
	kept     int64
	prefixes []*text // the least recently used is first
}

func newBudget(m *Model, opts Options) (b budget, err error) {
	b.ownContext, b.windows = cmp.Or(opts.Context, m.weights.Context), m.weights.Windows()
	b.blockBytes, err = m.weights.CacheBlockBytes(opts.CacheType)
	if err == nil && m.draft != nil {
		b.draftBytes, err = m.draft.CacheBlockBytes(opts.CacheType)
		b.draftBytes *= int64(len(m.draft.Windows()))
	}
	if err != nil {
		return b, err
	}
	// A context that was asked for gets its memory.
	b.total = cmp.Or(opts.CacheBytes, max(usualBudget, b.bytes(cmp.Or(opts.Context, usualTokens), true)))
	b.context = sort.Search(b.ownContext, func(n int) bool { return b.bytes(n+1, true) > b.total })
	if b.context == 0 {
		return b, fmt.Errorf("a CacheBytes of %d is less than the %d that the shortest request takes", b.total, b.bytes(1, true))
	}
	return b, nil
}

// bytes returns the most that the caches of so many tokens hold.
func (b *budget) bytes(tokens int, drops bool) int64 {
	blocksOf := func(n int) int64 { return int64((n + transformer.CacheBlock - 1) / transformer.CacheBlock) }
	all := blocksOf(tokens) * b.draftBytes
	for _, window := range b.windows {
		blocks := blocksOf(tokens)
		if drops && window > 0 {
			blocks = min(blocks, blocksOf(window+passTokens)+1)
		}
		all += blocks * b.blockBytes
	}
	return all
}

// drops reports whether a job frees what its windows have passed. Small ones do not, so that all of them can serve as a prefix.
func (b *budget) drops(tokens int) bool { return b.bytes(tokens, false) > b.total/4 }

// mostTokens returns how many a request's caches can come to hold. The last token of an answer needs none.
func (b *budget) mostTokens(prompt, maxTokens int) (int, error) {
	most := b.context
	if maxTokens > 0 {
		most = min(b.ownContext, prompt+min(maxTokens, b.ownContext)-1)
	}
	switch {
	case prompt > b.context && b.context == b.ownContext:
		return 0, fmt.Errorf("%w: its prompt does not fit the context of %d tokens", ErrTooLong, b.context)
	case max(prompt, most) > b.context:
		return 0, fmt.Errorf("%w: the caches' budget of %d bytes holds only %d tokens; shorten it, or raise CacheBytes", ErrTooLong, b.total, b.context)
	}
	return most, nil
}

// promise gives a job room for so many tokens, if the other jobs leave that. Call makeRoom before the caches grow.
func (b *budget) promise(j *job, tokens int) bool {
	bytes := max(j.bytes, b.bytes(tokens, b.drops(tokens)))
	if b.promised-j.bytes+bytes > b.total {
		return false
	}
	b.promised += bytes - j.bytes
	j.room, j.bytes = tokens, bytes
	return true
}

// makeRoom frees the oldest prefixes until all fits.
func (b *budget) makeRoom() {
	for len(b.prefixes) > maxPrefixes || len(b.prefixes) > 0 && b.promised+b.kept > b.total {
		b.forget(b.prefixes[0])
	}
}

func (b *budget) forget(prefix *text) {
	b.kept -= prefix.cacheBytes()
	prefix.closeCaches()
	b.prefixes = slices.DeleteFunc(b.prefixes, func(other *text) bool { return other == prefix })
}

func (b *budget) forgetAll() {
	for len(b.prefixes) > 0 {
		b.forget(b.prefixes[0])
	}
}

// release takes back a job's room, and keeps its caches as a prefix unless one has all their tokens.
func (b *budget) release(j *job) {
	b.promised -= j.bytes
	closeAll(j.draftCaches)
	prefix := &text{tokens: slices.Clone(j.tokens[:j.cached()]), caches: j.caches, shortest: j.shortest}
	j.room, j.bytes, j.hasRun, j.caches, j.shortest, j.draftCaches = 0, 0, false, nil, 0, nil
	hasAll := func(other *text) bool { return other.sharedWith(prefix.tokens) == len(prefix.tokens) }
	if len(prefix.tokens) == 0 || slices.ContainsFunc(b.prefixes, hasAll) {
		prefix.closeCaches()
		return
	}
	for _, other := range slices.Clone(b.prefixes) {
		if prefix.sharedWith(other.tokens) == len(other.tokens) {
			b.forget(other)
		}
	}
	b.prefixes, b.kept = append(b.prefixes, prefix), b.kept+prefix.cacheBytes()
	b.makeRoom()
}

// reuse gives a job that has not run the longest start that a prefix or another job has, if that is more than it has now.
func (b *budget) reuse(j *job, others []*job) error {
	wanted := j.tokens[:len(j.tokens)-1] // the last token must run, to give logits
	var best *text
	longest := j.cached()
	consider := func(t *text) {
		n := t.sharedWith(wanted)
		if n > longest {
			best, longest = t, n
		}
	}
	for _, other := range others {
		consider(&other.text)
	}
	for _, prefix := range slices.Backward(b.prefixes) {
		consider(prefix)
	}
	if best == nil {
		return nil
	}
	forks, err := best.fork(longest)
	if err != nil {
		return err
	}
	j.closeCaches()
	j.caches, j.shortest = forks, best.shortest
	if i := slices.Index(b.prefixes, best); i >= 0 {
		b.prefixes = append(slices.Delete(b.prefixes, i, i+1), best)
	}
	if j.generated() == 0 {
		j.mu.Lock()
		j.result.Reused = longest
		j.mu.Unlock()
	}
	if b.drops(j.room) {
		return j.dropPassed(b.windows)
	}
	return nil
}
