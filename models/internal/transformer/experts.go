package transformer

import (
	"cmp"
	"fmt"
	"math"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

const mostExperts = 1 << 12

// experts are many gated feed-forward parts, of which a router chooses a few for each token.
type experts struct {
	name          string // comes before their tensors' names
	count, hidden int
	activation    linear.Activation
	router        nn.Router
	logits        *projection

	ups, downs []*projection
}

// expertScratch is the part of a pass that experts use.
type expertScratch struct {
	routes               nn.Routes
	chosen               []int // the experts that have any rows
	logits, outputs, sum Buffer
	inputs, hidden       inputBuffer
}

func (e experts) load(l *loader, at string) feedForward { return e.loaded(l, at) }

// loaded takes the experts from a tensor each, or from two stacks.
func (e experts) loaded(l *loader, at string) experts {
	e.logits = l.projection(at, e.logits.inEveryCopy(), l.Width, e.count)
	at += e.name
	isStacked := l.tensors.has(at + "gate_up_proj")
	for i := 0; i < e.count && l.err == nil; i++ {
		up, down := layer(false, "gate_proj", "up_proj").gatedBy(e.activation), layer(false, "down_proj")
		if isStacked {
			up = l.fromStack(at+"gate_up_proj", i, up, e.count, 2*e.hidden, l.Width)
			down = l.fromStack(at+"down_proj", i, down, e.count, l.Width, e.hidden)
		} else {
			own := fmt.Sprintf("%s%d.", at, i)
			up = l.projection(own, up, l.Width, e.hidden, e.hidden)
			down = l.projection(own, down, e.hidden, l.Width)
		}
		e.ups = append(e.ups, up)
		e.downs = append(e.downs, down)
	}
	return e
}

func (e experts) forward(p *Pass, s stream) branch {
	e.route(p, s.input)
	return branch{values: e.apply(p, s.input)}
}

func (e *experts) route(p *Pass, x tensor.Matrix) {
	logits := p.experts.logits.Matrix(x.Rows(), e.count)
	p.project(e.logits, logits, x)
	router := e.router
	router.Pool = p.pool
	p.check(router.Route(&p.experts.routes, logits))
}

// apply takes each token through the experts of its route, and returns their weighted sum.
func (e *experts) apply(p *Pass, x tensor.Matrix) tensor.Matrix {
	s, rows := &p.experts, x.Rows()*e.router.TopK
	inputs, hidden := p.layerInput(&s.inputs, rows, p.Width), p.layerInput(&s.hidden, rows, e.hidden)
	outputs, sum := s.outputs.Matrix(rows, p.Width), s.sum.Matrix(x.Rows(), p.Width)
	p.check(s.routes.Gather(inputs, x))
	if p.err != nil {
		return sum
	}
	run := func(expert int, threads *pool.Pool) error {
		first, end := s.routes.Rows(expert)
		own := func(m tensor.Matrix) tensor.Matrix { return Rows(m, first, end-first) }
		err := p.forward(e.ups[expert], own(hidden), own(inputs), linear.Call{Pool: threads, Gated: true})
		return cmp.Or(err, p.forward(e.downs[expert], own(outputs), own(hidden), linear.Call{Pool: threads}))
	}
	if e.listChosen(p) {
		p.check(p.firstError(len(s.chosen), func(i, _ int) error { return run(s.chosen[i], pool.Serial()) }))
	} else {
		for _, expert := range s.chosen {
			p.check(run(expert, p.pool))
		}
	}
	p.check(s.routes.Combine(sum, outputs))
	return sum
}

// listChosen reports whether the experts share out evenly enough for each thread to take whole ones. It then waits
// for no other between their layers.
func (e *experts) listChosen(p *Pass) (areEven bool) {
	const readingRows, partsForEachThread = 4, 4 // reading a layer takes as long as so many rows
	s, largest, total := &p.experts, 0, 0
	s.chosen = s.chosen[:0]
	for expert := range e.count {
		if first, end := s.routes.Rows(expert); first < end {
			s.chosen = append(s.chosen, expert)
			largest = max(largest, readingRows+end-first)
			total += readingRows + end - first
			p.count(e.ups[expert], end-first)
			p.count(e.downs[expert], end-first)
		}
	}
	return p.Copy == nil && !p.UsesOneDNN() && largest*partsForEachThread*p.pool.Options().Threads <= total
}

// withSharedExpert adds one that every token goes through, as far as a gate lets it.
type withSharedExpert struct {
	experts
	shared gatedFeedForward
	gate   *projection
}

func (f withSharedExpert) load(l *loader, at string) feedForward {
	f.experts = f.loaded(l, at)
	f.shared = f.shared.loaded(l, at)
	f.gate = l.projection(at, f.gate.inEveryCopy(), l.Width, 1)
	return f
}

func (f withSharedExpert) forward(p *Pass, s stream) branch {
	sum := f.experts.forward(p, s).values
	shared := p.valuesOf(f.shared.forward(p, s))
	p.project(f.gate, p.experts.logits.Matrix(sum.Rows(), 1), s.input)
	inEachColumn := tensor.Strided(sum.Rows(), sum.Cols(), 1, 0, p.experts.logits)
	p.check(nn.SigmoidGate(shared, inEachColumn, shared, p.pool))
	p.check(nn.Add(sum, sum, shared, p.pool))
	return branch{values: sum}
}

// besideExperts is Gemma 4's sum of a dense part and experts, which have norms of their own.
type besideExperts struct {
	dense   gatedFeedForward
	experts experts

	routerNorm, inputNorm, denseOutputNorm, outputNorm norm
}

func (f besideExperts) load(l *loader, at string) feedForward {
	f.dense = f.dense.loaded(l, at)
	f.experts = f.experts.loaded(l, at)
	f.experts.router.Scales = l.vector(at+"router.per_expert_scale", f.experts.count)
	f.routerNorm = norm{name: "router.scale", gain: l.vector(at+"router.scale", l.Width)}
	for i := range f.routerNorm.gain {
		f.routerNorm.gain[i] *= float32(1 / math.Sqrt(float64(l.Width)))
	}
	f.inputNorm = l.norm(at, normNamed("pre_feedforward_layernorm_2"), l.Width)
	f.denseOutputNorm = l.norm(at, normNamed("post_feedforward_layernorm_1"), l.Width)
	f.outputNorm = l.norm(at, normNamed("post_feedforward_layernorm_2"), l.Width)
	return f
}

func (f besideExperts) forward(p *Pass, s stream) branch {
	dense := p.valuesOf(f.dense.forward(p, s))
	p.normalize(dense, dense, f.denseOutputNorm)
	f.experts.route(p, p.normalized(s.sum, f.routerNorm).input)
	sum := f.experts.apply(p, p.normalized(s.sum, f.inputNorm).input)
	p.normalize(sum, sum, f.outputNorm)
	p.check(nn.Add(sum, sum, dense, p.pool))
	return branch{values: sum}
}
