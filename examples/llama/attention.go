package main

import (
	"cmp"
	"math"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// Attention is two linear layers: scores = q·Kᵀ, and mixed = softmax(scores)·V.
// So the KV cache is kept as packed layers, one pair for each page of tokens.
// A full page is packed once, and only the last is packed again as it fills.
const (
	pageTokens  = 64
	queryTokens = 16 // in one task
)

type page struct{ keys, values *linear.Layer }

// kvHead is one KV head's cache.
type kvHead struct {
	pages  []page
	keys   []float32 // the last page's, [token][value]
	values []float32 // likewise, but [value][token], as a layer's weights are
}

type attentionScratch struct {
	queries, scores, mixed rows
	totals                 []float32
	err                    error
}

// attend caches the pass's keys and values, and fills s.mixed.
func (s *sequence) attend(cache []kvHead) {
	s.each(s.kvHeads, func(head, worker int) {
		w := &s.workers[worker]
		w.err = cmp.Or(w.err, s.remember(&cache[head], head))
	})
	tasksPerHead := (s.qkv.count + queryTokens - 1) / queryTokens
	s.each(s.kvHeads*tasksPerHead, func(task, worker int) {
		head, first, w := task/tasksPerHead, task%tasksPerHead*queryTokens, &s.workers[worker]
		w.err = cmp.Or(w.err, s.mix(w, cache[head].pages, head, first, min(first+queryTokens, s.qkv.count)))
	})
	for i := range s.workers {
		s.err = cmp.Or(s.err, s.workers[i].err)
	}
}

// headOf returns a token's values for the ith head of Q, then K, then V.
func (s *sequence) headOf(token, i int) []float32 {
	return s.qkv.row(token)[i*s.headSize:][:s.headSize]
}

func (s *sequence) remember(cache *kvHead, head int) (err error) {
	size := s.headSize
	if cache.keys == nil {
		cache.keys, cache.values = make([]float32, pageTokens*size), make([]float32, size*pageTokens)
	}
	// These layers are small and short-lived, which suits the fallback.
	opts := &linear.Options{Backend: linear.Fallback, Pool: s.pool}
	for t := range s.qkv.count {
		position := s.length + t
		slot := position % pageTokens
		rotate(cache.keys[slot*size:][:size], s.headOf(t, s.heads+head), s.turns.row(t), 1)
		for i, v := range s.headOf(t, s.heads+s.kvHeads+head) {
			cache.values[i*pageTokens+slot] = v
		}
		if slot < pageTokens-1 && t < s.qkv.count-1 {
			continue
		}
		var p page
		if p.keys, err = linear.New(tensor.Of(slot+1, size, cache.keys), nil, opts); err != nil {
			return err
		}
		if p.values, err = linear.New(tensor.Strided(size, slot+1, pageTokens, 1, cache.values), nil, opts); err != nil {
			return err
		}
		cache.pages = append(cache.pages[:position/pageTokens], p)
	}
	return nil
}

// mix attends for the tokens [first, end) and all the query heads that share one KV head.
func (s *sequence) mix(w *attentionScratch, pages []page, kvHead, first, end int) error {
	group := s.heads / s.kvHeads
	n := (end - first) * group
	place := func(row int) (token, head int) { return first + row/group, kvHead*group + row%group }

	w.queries.resize(n, s.headSize)
	scale := float32(1 / math.Sqrt(float64(s.headSize)))
	for row := range n {
		token, head := place(row)
		rotate(w.queries.row(row), s.headOf(token, head), s.turns.row(token), scale)
	}

	pages = pages[:(s.length+end-1)/pageTokens+1]
	w.scores.resize(n, (len(pages)-1)*pageTokens+pages[len(pages)-1].keys.Out())
	scoresOf := func(i int) tensor.Matrix {
		return w.scores.matrix().Slice(0, n, i*pageTokens, i*pageTokens+pages[i].keys.Out())
	}
	for i, p := range pages {
		if err := p.keys.ForwardWith(scoresOf(i), w.queries.matrix(), linear.Call{Pool: s.pool}); err != nil {
			return err
		}
	}

	w.totals = w.totals[:0]
	for row := range n {
		token, _ := place(row)
		scores, visible := w.scores.row(row), s.length+token+1
		w.totals = append(w.totals, exponentiate(scores[:visible]))
		clear(scores[visible:])
	}

	w.mixed.resize(n, s.headSize)
	for i, p := range pages {
		if err := p.values.ForwardWith(w.mixed.matrix(), scoresOf(i), linear.Call{Pool: s.pool, Accumulate: i > 0}); err != nil {
			return err
		}
	}
	for row := range n {
		token, head := place(row)
		out, share := s.mixed.row(token)[head*s.headSize:], 1/w.totals[row]
		for i, v := range w.mixed.row(row) {
			out[i] = v * share
		}
	}
	return nil
}
