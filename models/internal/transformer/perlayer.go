package transformer

import (
	"fmt"
	"math"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// perLayerInputs are a second embedding of each token, which has a part for each block. Gemma 4 has them.
type perLayerInputs struct {
	size int // of a part; 0: there are none

	table      tensor.Source // in its file: it is the model's largest tensor, and a token needs one row
	projection *projection
	norm       norm
}

func (e perLayerInputs) load(l *loader) perLayerInputs {
	if e.size == 0 {
		return e
	}
	name, width := l.prefix+"embed_tokens_per_layer.weight", len(l.blocks)*e.size
	if tokens := l.checkShape(name, anySize, width); l.err == nil && tokens < l.Vocabulary {
		l.err = fmt.Errorf("the model's vocab_size_per_layer_input is %d, which is less than its vocab_size", tokens)
	}
	e.table = l.source(weight{name: name, module: name})
	e.projection = l.projection(l.prefix, layer(false, "per_layer_model_projection"), l.Width, width)
	e.norm = l.norm(l.prefix, normNamed("per_layer_projection_norm"), e.size)
	return e
}

// embedPerLayer joins each token's row of the table with a projection of its first embedding.
func (p *Pass) embedPerLayer(x tensor.Matrix) tensor.Matrix {
	e := &p.perLayer
	if e.size == 0 {
		return tensor.Matrix{}
	}
	y := p.perLayerBuffer.Matrix(x.Rows(), e.table.Cols())
	p.project(e.projection, y, x)
	p.check(nn.Scale(y, y, float32(1/math.Sqrt(float64(p.Width))), p.pool))
	p.check(nn.RMSNormHeads(y, y, e.size, e.norm.gain, p.epsilon, p.pool))

	own := p.added.Matrix(y.Rows(), y.Cols())
	for n, s := range p.sequences {
		for i, token := range s.Tokens {
			p.check(e.table.ReadRows(Rows(own, p.starts[n]+i, 1), token))
		}
	}
	p.check(nn.Scale(own, own, float32(math.Sqrt(float64(e.size))), p.pool))
	p.check(nn.Add(y, y, own, p.pool))
	p.check(nn.Scale(y, y, math.Sqrt2/2, p.pool))
	return y
}

// A tail ends a block with a branch that gates its part of those inputs, and then scales the stream.
type tail struct {
	activation linear.Activation

	gate, output *projection
	norm         norm
	scale        []float32
}

func (t tail) load(l *loader, at string) *tail {
	if size := l.perLayer.size; size > 0 {
		t.gate = l.projection(at, layer(false, "per_layer_input_gate"), l.Width, size)
		t.output = l.projection(at, layer(false, "per_layer_projection"), size, l.Width)
		t.norm = l.norm(at, normNamed("post_per_layer_input_norm"), l.Width)
	}
	t.scale = l.vector(at+"layer_scalar", 1)
	return &t
}

func (t *tail) apply(p *Pass, block int, x tensor.Matrix) {
	if size := p.perLayer.size; size > 0 {
		gate := p.wide.Matrix(x.Rows(), size)
		p.project(t.gate, gate, x)
		p.check(nn.Gate(gate, gate, columns(p.perLayerRows, block*size, size), t.activation, p.pool))
		p.addBranch(x, branch{gate, t.output}, t.norm, norm{})
	}
	p.check(nn.Scale(x, x, t.scale[0], p.pool))
}
