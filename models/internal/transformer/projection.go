package transformer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/tensor"
)

// A projection is one of a model's linear layers.
type projection struct {
	layer       *linear.Layer
	bias        []float32
	activation  linear.Activation
	packedBytes int64
	index       int  // in Model.projections, and in Layers
	staysExact  bool // whether it is a small layer on which much depends, such as a router
}

func unbiased(stems ...string) family.Layer { return family.Layer{Stems: stems} }

// projection loads a layer whose parts have some sizes. One tensor may hold them all.
func (l *loader) projection(at string, p family.Layer, in int, outs ...int) *projection {
	if len(p.Stems) == 1 {
		all := 0
		for _, out := range outs {
			all += out
		}
		outs = []int{all}
	}
	var weights []checkpoint.Weight
	var biases [][]float32
	isTransposed := l.Transposed && at != "" // a head is in no block
	for i, stem := range p.Stems {
		name, shape := at+stem+".weight", []int{outs[i], in}
		if isTransposed {
			slices.Reverse(shape)
		}
		l.CheckShape(name, shape...)
		weights = append(weights, checkpoint.Weight{Name: name, Module: name, IsTransposed: isTransposed})
		if p.Biased {
			biases = append(biases, l.Vector(at+stem+".bias", outs[i]))
		}
	}
	return l.pack(at+p.Stems[0], p, weights, biases)
}

// fromStack loads a layer that is one matrix of a tensor of some shape.
func (l *loader) fromStack(name string, index int, p family.Layer, shape ...int) *projection {
	l.CheckShape(name, shape...)
	own := checkpoint.Weight{Name: name, Module: name, Index: []int{index}}
	return l.pack(fmt.Sprint(name, ".", index), p, []checkpoint.Weight{own}, nil)
}

func (l *loader) pack(name string, p family.Layer, weights []checkpoint.Weight, biases [][]float32) *projection {
	layer, bias := l.Pack(name, p, weights, biases)
	if !l.Reads() {
		return &projection{}
	}
	return l.add(&projection{layer: layer, bias: bias, activation: p.Activation, packedBytes: layer.Info().PackedBytes})
}

func (m *Model) add(p *projection) *projection {
	info := p.layer.Info()
	p.index = len(m.projections)
	m.projections = append(m.projections, p)
	m.usesOneDNN = m.usesOneDNN || info.Backend == linear.OneDNN
	m.exact.all = append(m.exact.all, p.layer)
	m.exact.readBF16 = (m.exact.readBF16 || p.index == 0) && info.Input == tensor.BFloat16
	m.exact.areConcurrent = !m.usesOneDNN
	return p
}

// A Layer is what a pass multiplies by: a *linear.Layer, or something that stands in for one.
type Layer interface {
	ForwardWith(y, x tensor.Matrix, call linear.Call) error
}

// Layers has one for each of a model's projections.
type Layers struct {
	all           []Layer
	readBF16      bool // whether each would round its input to bfloat16 in any case
	areConcurrent bool // whether each thread may call them by itself
}

// Substitute returns layers that stand in for the model's, but for a few small ones on which much depends.
func (m *Model) Substitute(standIn func(exact *linear.Layer, bias []float32, then linear.Activation) Layer) *Layers {
	layers := &Layers{all: slices.Clone(m.exact.all)}
	for i, p := range m.projections {
		if !p.staysExact {
			layers.all[i] = standIn(p.layer, p.bias, p.activation)
		}
	}
	return layers
}

func (p *Pass) layers() *Layers { return cmp.Or(p.StandIns, &p.exact) }

// project computes y = x·Wᵀ + b.
func (p *Pass) project(w *projection, y, x tensor.Matrix) { p.apply(w, y, x, linear.Call{}) }

func (p *Pass) apply(w *projection, y, x tensor.Matrix, call linear.Call) {
	if x.Rows() > 0 {
		call.Pool = p.pool
		p.check(p.forward(w, y, x, call))
		p.count(w, x.Rows())
	}
}

// forward changes nothing in the pass, so it may run on several threads if the layers may.
func (p *Pass) forward(w *projection, y, x tensor.Matrix, call linear.Call) error {
	return p.layers().all[w.index].ForwardWith(y, x, call)
}

func (p *Pass) count(w *projection, rows int) {
	p.Operations += 2 * float64(rows) * float64(w.layer.In()) * float64(w.layer.Out())
	p.BytesRead += float64(w.packedBytes)
}
