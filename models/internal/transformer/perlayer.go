package transformer

import (
	"fmt"
	"math"

	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// perLayerInputs are a second embedding of each token, which has a part for each block. Gemma 4 has them.
type perLayerInputs struct {
	table      tensor.Source // in its file: it is the model's largest tensor, and a token needs one row
	projection *projection
	norm       norm
}

func (l *loader) loadPerLayerInputs() (e perLayerInputs) {
	if l.PerLayerSize == 0 {
		return e
	}
	name, width := l.Prefix+"embed_tokens_per_layer.weight", len(l.Blocks)*l.PerLayerSize
	if tokens := l.CheckShape(name, checkpoint.AnySize, width); l.Err == nil && tokens < l.Vocabulary {
		l.Err = fmt.Errorf("the model's vocab_size_per_layer_input is %d, which is less than its vocab_size", tokens)
	}
	e.table = l.Source(checkpoint.Weight{Name: name, Module: name})
	e.projection = l.projection(l.Prefix, unbiased("per_layer_model_projection"), l.Width, width)
	e.norm = l.norm(l.Prefix, "per_layer_projection_norm", l.PerLayerSize)
	return e
}

// embedPerLayer joins each token's row of the table with a projection of its first embedding.
func (p *Pass) embedPerLayer(x tensor.Matrix) tensor.Matrix {
	e := &p.perLayer
	if p.PerLayerSize == 0 {
		return tensor.Matrix{}
	}
	y := p.perLayerBuffer.Matrix(x.Rows(), e.table.Cols())
	p.project(e.projection, y, x)
	p.check(nn.Scale(y, y, float32(1/math.Sqrt(float64(p.Width))), p.pool))
	p.check(nn.RMSNormHeads(y, y, p.PerLayerSize, e.norm.gain, p.Epsilon, p.pool))

	own := p.added.Matrix(y.Rows(), y.Cols())
	for n, s := range p.sequences {
		for i, token := range s.Tokens {
			p.check(e.table.ReadRows(Rows(own, p.starts[n]+i, 1), token))
		}
	}
	p.check(nn.Scale(own, own, float32(math.Sqrt(float64(p.PerLayerSize))), p.pool))
	p.check(nn.Add(y, y, own, p.pool))
	p.check(nn.Scale(y, y, math.Sqrt2/2, p.pool))
	return y
}

type tail struct {
	family.Tail
	gate, output *projection
	norm         norm
	scale        []float32
}

func (l *loader) tail(at string, described family.Tail) *tail {
	t := tail{Tail: described}
	if size := l.PerLayerSize; size > 0 {
		t.gate = l.projection(at, unbiased("per_layer_input_gate"), l.Width, size)
		t.output = l.projection(at, unbiased("per_layer_projection"), size, l.Width)
		t.norm = l.norm(at, "post_per_layer_input_norm", l.Width)
	}
	t.scale = l.Vector(at+"layer_scalar", 1)
	return &t
}

func (t *tail) apply(p *Pass, block int, x tensor.Matrix) {
	if size := p.PerLayerSize; size > 0 {
		gate := p.wide.Matrix(x.Rows(), size)
		p.project(t.gate, gate, x)
		p.check(nn.Gate(gate, gate, columns(p.perLayerRows, block*size, size), t.Activation, p.pool))
		p.addBranch(x, branch{gate, t.output}, t.norm, norm{})
	}
	p.check(nn.Scale(x, x, t.scale[0], p.pool))
}
