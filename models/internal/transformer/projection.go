package transformer

import (
	"cmp"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A projection is a linear layer. It is made of one tensor, or of several that read the same input, and so take one
// call.
type projection struct {
	stems      []string // the tensors' names, without .weight or .bias
	biased     bool
	activation linear.Activation
	gated      bool // whether its result is its first half, activated, times its second

	layer       *linear.Layer
	bias        []float32
	packedBytes int64
	index       int // in Model.projections
}

func layer(biased bool, stems ...string) *projection {
	return &projection{stems: stems, biased: biased}
}

func (p projection) then(activation linear.Activation) *projection {
	p.activation = activation
	return &p
}

func (p projection) gatedBy(activation linear.Activation) *projection {
	p.gated = true
	return p.then(activation)
}

// projection loads a layer whose parts have some sizes. One tensor may hold them all.
func (l *loader) projection(at string, p *projection, in int, outs ...int) *projection {
	if len(p.stems) == 1 {
		all := 0
		for _, out := range outs {
			all += out
		}
		outs = []int{all}
	}
	var weights []weight
	var bias []float32
	for i, stem := range p.stems {
		name, shape := at+stem+".weight", []int{outs[i], in}
		if l.transposed {
			slices.Reverse(shape)
		}
		l.checkShape(name, shape...)
		weights = append(weights, weight{name: name, module: name, isTransposed: l.transposed})
		if p.biased {
			bias = append(bias, l.vector(at+stem+".bias", outs[i])...)
		}
	}
	return l.pack(at+p.stems[0], *p, weights, bias)
}

// pack gives a projection its layer, which has a name in packed files.
func (l *loader) pack(name string, p projection, weights []weight, bias []float32) *projection {
	var sources []tensor.Source
	for _, w := range weights {
		source := l.source(w)
		if w.isTransposed && l.reads() && l.packed == nil {
			source = l.readWhole(source, source.DType()).T()
		}
		sources = append(sources, source)
	}
	if !l.reads() {
		return &p
	}
	opts := l.opts.Layers
	opts.Activation = p.activation
	if l.packed != nil {
		p.layer, l.err = l.packed.Layer(name, &opts)
	} else {
		p.layer, l.err = linear.NewFrom(sources, bias, &opts)
	}
	if l.err == nil {
		info := p.layer.Info()
		l.allRound = (l.allRound || len(l.layers) == 0) && info.Input == tensor.BFloat16
		l.usesOneDNN = l.usesOneDNN || info.Backend == linear.OneDNN
		l.layers[name] = p.layer
		l.firstLayer = cmp.Or(l.firstLayer, p.layer)
		p.packedBytes = info.PackedBytes
		p.bias = bias
		p.index = len(l.projections)
		l.projections = append(l.projections, &p)
	}
	return &p
}

// project computes y = x·Wᵀ + b.
func (p *Pass) project(w *projection, y, x tensor.Matrix) {
	p.apply(w, y, x, linear.Call{Pool: p.pool, Gated: w.gated})
}

// accumulate adds x·Wᵀ + b to y.
func (p *Pass) accumulate(w *projection, y, x tensor.Matrix) {
	p.apply(w, y, x, linear.Call{Pool: p.pool, Accumulate: true})
}

func (p *Pass) apply(w *projection, y, x tensor.Matrix, call linear.Call) {
	if x.Rows() == 0 {
		return
	}
	if p.observer != nil { // A text's first token is unlike the others.
		p.observer.layers[w.index].Observe(Rows(x, 1, x.Rows()-1))
	}
	if p.Copy != nil {
		p.check(p.Copy.forward(w, y, x, call))
		return
	}
	p.check(w.layer.ForwardWith(y, x, call))
	p.Operations += 2 * float64(x.Rows()) * float64(w.layer.In()) * float64(w.layer.Out())
	p.BytesRead += float64(w.packedBytes)
}
