package transformer

import (
	"cmp"
	"fmt"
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
	gated      bool  // whether its result is its first half, activated, times its second
	order      []run // of the tensors' rows; nil: as they are stored
	staysExact bool  // whether a pass on a coarse copy uses it too

	layer       *linear.Layer
	bias        []float32
	packedBytes int64
	index       int // in Model.projections
}

// A run is some adjacent rows of one of a projection's tensors.
type run struct{ stem, first, count int }

// A partOf views a run of a source.
type partOf struct {
	tensor.Source
	run
}

func (p partOf) Rows() int { return p.count }

func (p partOf) ReadRows(dst tensor.Matrix, first int) error {
	return p.Source.ReadRows(dst, p.first+first)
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

func (p projection) inOrder(order ...run) *projection {
	p.order = order
	return &p
}

// inEveryCopy is for a small layer on which much depends, such as a router.
func (p projection) inEveryCopy() *projection {
	p.staysExact = true
	return &p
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
	var biases [][]float32
	isTransposed := l.transposed && at != "" // a head is in no block
	for i, stem := range p.stems {
		name, shape := at+stem+".weight", []int{outs[i], in}
		if isTransposed {
			slices.Reverse(shape)
		}
		l.checkShape(name, shape...)
		weights = append(weights, weight{name: name, module: name, isTransposed: isTransposed})
		if p.biased {
			biases = append(biases, l.vector(at+stem+".bias", outs[i]))
		}
	}
	return l.pack(at+p.stems[0], *p, weights, biases)
}

// fromStack loads a layer that is one matrix of a tensor of some shape.
func (l *loader) fromStack(name string, index int, p *projection, shape ...int) *projection {
	l.checkShape(name, shape...)
	return l.pack(fmt.Sprint(name, ".", index), *p, []weight{{name: name, module: name, index: []int{index}}}, nil)
}

// arrange puts the rows of a projection's tensors in its order.
func (p *projection) arrange(sources []tensor.Source, biases [][]float32) (parts []tensor.Source, bias []float32) {
	if p.order == nil {
		return sources, slices.Concat(biases...)
	}
	for _, r := range p.order {
		parts = append(parts, partOf{sources[r.stem], r})
		if p.biased {
			bias = append(bias, biases[r.stem][r.first:][:r.count]...)
		}
	}
	return parts, bias
}

// pack gives a projection its layer, which has a name in packed files.
func (l *loader) pack(name string, p projection, weights []weight, biases [][]float32) *projection {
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
	sources, bias := p.arrange(sources, biases)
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
	p.check(p.forward(w, y, x, call))
	p.count(w, x.Rows())
}

// forward changes nothing in the pass, so without a copy it may run on several threads.
func (p *Pass) forward(w *projection, y, x tensor.Matrix, call linear.Call) error {
	if p.Copy != nil && !w.staysExact {
		return p.Copy.forward(w, y, x, call)
	}
	return w.layer.ForwardWith(y, x, call)
}

func (p *Pass) count(w *projection, rows int) {
	p.Operations += 2 * float64(rows) * float64(w.layer.In()) * float64(w.layer.Out())
	p.BytesRead += float64(w.packedBytes)
}
