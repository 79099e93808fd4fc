package transformer

import (
	"fmt"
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

	headGains []float32 // for each column of q and k
}

// A pattern is which tokens a block sees, and how it tells their places.
type pattern struct {
	window        int       // 0: none
	frequencies   []float64 // nil: no RoPE
	adjacentPairs bool      // in RoPE
}

func (a attention) load(l *loader, at string) mixer {
	if l.err == nil && (a.headSize < 1 || a.heads%a.kvHeads != 0) {
		l.err = fmt.Errorf("the model's %d heads of %d values do not fit its %d KV heads",
			a.heads, a.headSize, a.kvHeads)
	}
	queries, keys := a.heads*a.headSize, a.kvHeads*a.headSize
	a.qkv = l.projection(at, a.qkv, l.Width, queries, keys, keys)
	queryGain := l.norm(at, a.queryNorm, a.headSize).gain
	keyGain := l.norm(at, a.keyNorm, a.headSize).gain
	a.headGains = slices.Concat(slices.Repeat(queryGain, a.heads), slices.Repeat(keyGain, a.kvHeads))
	a.output = l.projection(at, a.output, queries, l.Width)
	return a
}

func (a attention) mix(p *Pass, block int, x tensor.Matrix, onlyWanted bool) branch {
	queries, keys := a.heads*a.headSize, a.kvHeads*a.headSize
	all := p.wide.Matrix(x.Rows(), queries+2*keys)
	p.project(a.qkv, all, x)
	a.place(p, columns(all, 0, queries+keys))
	q := columns(all, 0, queries)
	k := columns(all, queries, keys)
	v := columns(all, queries+keys, keys)

	op := nn.Attention{
		Heads: a.heads, KVHeads: a.kvHeads, Causal: p.Causal, Scale: a.scale, Window: a.window,
		Bias: p.bias, Lengths: p.lengths, Pool: p.pool,
	}
	// The operator takes fewer queries than keys to be the last tokens, which matters only if places do.
	ignoresPlaces := !p.Causal && a.window == 0 && p.bias.Rows() == 0
	if onlyWanted && (ignoresPlaces || p.wantsOnlyEnds()) {
		q, op.Lengths = p.keepWanted(q), p.wanted
	}
	y := q
	if p.roundsInputs() {
		y = p.layerInput(&p.normed, q.Rows(), queries)
	}
	if p.sequences[0].State == nil {
		op.KeyLengths = p.lengths
		p.check(op.Forward(y, q, k, v))
	} else {
		a.remember(p, block, k, v)
		p.check(op.ForwardCached(y, q, p.caches...))
	}
	return branch{y, a.output}
}

// place normalizes and turns the queries and keys, which lie side by side.
func (a attention) place(p *Pass, qk tensor.Matrix) {
	if len(a.headGains) > 0 {
		p.check(nn.RMSNormHeads(qk, qk, a.headSize, a.headGains, p.epsilon, p.pool))
	}
	if a.frequencies != nil {
		rope := nn.RoPE{HeadSize: a.headSize, Frequencies: a.frequencies, Adjacent: a.adjacentPairs, Pool: p.pool}
		p.check(rope.Apply(qk, qk, p.positions))
	}
}

// remember appends each sequence's keys and values to its cache, and lists those in p.caches.
func (a attention) remember(p *Pass, block int, k, v tensor.Matrix) {
	p.caches = p.caches[:0]
	for i, s := range p.sequences {
		own, _ := s.State.memories[block].(*keysAndValues)
		p.caches = append(p.caches, own.cache)
		seen := float64(s.State.length) + float64(p.lengths[i]+1)/2
		if a.window > 0 {
			seen = min(seen, float64(a.window))
		}
		p.Operations += 4 * float64(p.lengths[i]*a.heads*a.headSize) * seen
	}
	// A key touches a cache line for each of its values, so several sequences share the threads.
	p.forEachSequence(func(i int) error { return p.caches[i].AppendOn(p.rowsOf(i, k), p.rowsOf(i, v), p.pool) })
}

func (a attention) newMemory(dtype tensor.DType) (memory, error) {
	cache, err := nn.NewCache(a.kvHeads, a.headSize, dtype)
	if err != nil {
		return nil, err
	}
	return &keysAndValues{cache: cache, window: a.window}, nil
}

func (a attention) memoryCost(dtype tensor.DType) (Cost, error) {
	cache, err := nn.NewCache(a.kvHeads, a.headSize, dtype)
	if err != nil {
		return nil, err
	}
	defer cache.Close()
	token := tensor.New(tensor.Float32, 1, a.kvHeads*a.headSize)
	err = cache.Append(token, token)
	blockBytes := cache.Bytes()
	blocksOf := func(tokens int) int64 { return int64((tokens + nn.CacheBlock - 1) / nn.CacheBlock) }
	return func(tokens int, dropsPassed bool) int64 {
		if dropsPassed && a.window > 0 {
			return blockBytes * min(blocksOf(tokens), blocksOf(a.window+MaxPassTokens)+1)
		}
		return blockBytes * blocksOf(tokens)
	}, err
}

// keysAndValues are attention's memory.
type keysAndValues struct {
	cache    *nn.Cache
	window   int
	shortest int // the fewest tokens that it can go back to, since its window has dropped what came before
}

func (m *keysAndValues) fork() (memory, error) {
	fork := *m
	var err error
	fork.cache, err = m.cache.Fork()
	return &fork, err
}

func (m *keysAndValues) restorable(length int) int {
	if length < m.shortest {
		return 0
	}
	return length
}

func (m *keysAndValues) rewind(length int) error { return m.cache.Truncate(length) }

func (m *keysAndValues) dropPassed() error {
	length := m.cache.Len()
	if m.window == 0 || length < m.window {
		return nil
	}
	m.shortest = length
	return m.cache.DropBefore(length + 1 - m.window)
}

func (m *keysAndValues) trim() error  { return m.cache.Trim() }
func (m *keysAndValues) bytes() int64 { return m.cache.Bytes() }
func (m *keysAndValues) close()       { m.cache.Close() }
