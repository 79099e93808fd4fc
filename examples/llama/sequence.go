package main

import (
	"math"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// maxBatch bounds the tokens of one pass, and with them its memory.
const maxBatch = 512

// A sequence is the state of one text.
type sequence struct {
	*model
	length int        // tokens so far
	caches [][]kvHead // by block
	logits []float32  // for the next token

	// The current pass.
	pool                            *pool.Pool
	state, normed, qkv, mixed, wide rows
	turns                           rows // RoPE's cosines and sines, for each token
	workers                         []attentionScratch
	err                             error
}

// rows is a row-major matrix whose memory is reused.
type rows struct {
	count, width int
	data         []float32
}

func (r *rows) resize(count, width int) {
	r.count, r.width, r.data = count, width, slices.Grow(r.data[:0], count*width)[:count*width]
}

func (r *rows) row(i int) []float32 { return r.data[i*r.width:][:r.width] }

func (r *rows) matrix() tensor.Matrix { return tensor.Of(r.count, r.width, r.data) }

func newSequence(m *model) *sequence {
	s := &sequence{model: m, logits: make([]float32, m.vocabulary), caches: make([][]kvHead, m.blocks)}
	for i := range s.caches {
		s.caches[i] = make([]kvHead, m.kvHeads)
	}
	s.workers = make([]attentionScratch, max(m.rowPool.Options().Threads, m.batchPool.Options().Threads))
	return s
}

// feed appends tokens, and leaves the logits for the one that follows.
func (s *sequence) feed(tokens []int) error {
	for batch := range slices.Chunk(tokens, maxBatch) {
		s.begin(batch)
		for i, b := range s.stack {
			s.normalize(b.attentionNorm)
			s.apply(b.qkv, s.qkv.matrix(), s.normed.matrix(), false)
			s.attend(s.caches[i])
			s.apply(b.output, s.state.matrix(), s.mixed.matrix(), true)

			s.normalize(b.feedForwardNorm)
			s.apply(b.gateUp, s.wide.matrix(), s.normed.matrix(), false)
			gate := s.wide.matrix().Slice(0, len(batch), 0, s.hidden)
			s.apply(s.silu, gate, tensor.Of[float32](len(batch), 0, nil), true)
			s.each(len(batch), func(t, _ int) { multiply(s.wide.row(t)[:s.hidden], s.wide.row(t)[s.hidden:]) })
			s.apply(b.down, s.state.matrix(), gate, true)
		}
		s.length += len(batch)
	}
	last := s.normed.row(0)
	rmsNorm(last, s.state.row(s.state.count-1), s.finalNorm, s.epsilon)
	s.apply(s.head, tensor.Of(1, s.vocabulary, s.logits), tensor.Of(1, s.width, last), false)
	return s.err
}

// begin sets up a pass: its pool, its memory, and each token's embedding and rotation.
func (s *sequence) begin(tokens []int) {
	n := len(tokens)
	if s.pool = s.batchPool; n == 1 {
		s.pool = s.rowPool
	}
	s.state.resize(n, s.width)
	s.normed.resize(n, s.width)
	s.qkv.resize(n, (s.heads+2*s.kvHeads)*s.headSize)
	s.mixed.resize(n, s.heads*s.headSize)
	s.wide.resize(n, 2*s.hidden)
	s.turns.resize(n, s.rotated)
	s.each(n, func(t, _ int) {
		copy(s.state.row(t), tensor.Data[float32](s.embedding.Slice(tokens[t], tokens[t]+1, 0, s.width).Convert(tensor.Float32)))
		for i, turn := 0, s.turns.row(t); i < len(turn); i += 2 {
			sin, cos := math.Sincos(float64(s.length+t) * math.Pow(s.ropeBase, -float64(i)/float64(s.rotated)))
			turn[i], turn[i+1] = float32(cos), float32(sin)
		}
	})
}

// apply computes y = x·Wᵀ, or adds it to y for a residual connection.
func (s *sequence) apply(layer *linear.Layer, y, x tensor.Matrix, residual bool) {
	if s.err == nil {
		s.err = layer.ForwardWith(y, x, linear.Call{Pool: s.pool, Accumulate: residual})
	}
}

func (s *sequence) each(n int, body func(i, worker int)) {
	if s.err == nil {
		s.err = s.pool.For(n, body)
	}
}

func (s *sequence) normalize(gain []float32) {
	s.each(s.state.count, func(t, _ int) { rmsNorm(s.normed.row(t), s.state.row(t), gain, s.epsilon) })
}
