package main

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// An encoder is a BERT, and the memory of one batch. It keeps the first error.
type encoder struct {
	*config
	words, places tensor.Matrix
	firstNorm     norm
	stack         []block
	pool          *pool.Pool

	state, wide, embeddings []float32
	err                     error
}

type block struct {
	qkv, output, up, down          *linear.Layer
	attentionNorm, feedForwardNorm norm
}

type norm struct{ gain, bias []float32 }

func (e *encoder) close() {
	for _, b := range e.stack {
		for _, layer := range []*linear.Layer{b.qkv, b.output, b.up, b.down} {
			layer.Close()
		}
	}
}

func (e *encoder) do(err error) { e.err = cmp.Or(e.err, err) }

// reuse returns a matrix in a buffer.
func reuse(buffer *[]float32, rows, cols int) tensor.Matrix {
	*buffer = slices.Grow((*buffer)[:0], rows*cols)[:rows*cols]
	return tensor.Of(rows, cols, *buffer)
}

func rowOf(m tensor.Matrix, i int) blas32.Vector {
	return blas32.Vector{N: m.Cols(), Inc: 1, Data: tensor.Data[float32](m.Slice(i, i+1, 0, m.Cols()))}
}

// encode returns the embeddings of texts whose tokens lie end to end. They are valid until the next call.
func (e *encoder) encode(tokens, lengths []int) ([]float32, error) {
	n, width, residual := len(tokens), e.Width, linear.Call{Accumulate: true}
	x, row := reuse(&e.state, n, width), 0
	for _, length := range lengths {
		for position := range length {
			blas32.Copy(rowOf(e.words, tokens[row]), rowOf(x, row))
			blas32.Axpy(1, rowOf(e.places, position), rowOf(x, row))
			row++
		}
	}
	e.normalize(x, e.firstNorm)
	for _, b := range e.stack {
		qkv := reuse(&e.wide, n, 3*width)
		q, k, v := qkv.Slice(0, n, 0, width), qkv.Slice(0, n, width, 2*width), qkv.Slice(0, n, 2*width, 3*width)
		e.do(b.qkv.Forward(qkv, x))
		e.do(nn.Attention{Heads: e.Heads, Lengths: lengths, Pool: e.pool}.Forward(q, q, k, v))
		e.do(b.output.ForwardWith(x, q, residual))
		e.normalize(x, b.attentionNorm)

		hidden := reuse(&e.wide, n, e.Hidden)
		e.do(b.up.Forward(hidden, x))
		e.do(b.down.ForwardWith(x, hidden, residual))
		e.normalize(x, b.feedForwardNorm)
	}
	e.gather(x, lengths)
	return e.embeddings, e.err
}

func (e *encoder) normalize(x tensor.Matrix, n norm) {
	e.do(nn.LayerNorm(x, x, n.gain, n.bias, e.Epsilon, e.pool))
}

// gather pools each text's rows into its embedding.
func (e *encoder) gather(x tensor.Matrix, lengths []int) {
	y, first := reuse(&e.embeddings, len(lengths), e.Width), 0
	for i, length := range lengths {
		count := length
		if e.takesFirst {
			count = 1
		}
		shares := tensor.Strided(1, count, 0, 0, []float32{1 / float32(count)})
		e.do(matmul.Mul(y.Slice(i, i+1, 0, e.Width), shares, x.Slice(first, first+count, 0, e.Width), &matmul.Options{Pool: e.pool}))
		first += length
	}
	if e.normalizes { // a length of 1 is a root mean square of 1/√width
		gain := slices.Repeat([]float32{float32(1 / math.Sqrt(float64(e.Width)))}, e.Width)
		e.do(nn.RMSNorm(y, y, gain, 1e-24/float32(e.Width), e.pool))
	}
}
