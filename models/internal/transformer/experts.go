package transformer

import (
	"cmp"
	"fmt"
	"math"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

type experts struct {
	family.Experts
	logits     *projection
	ups, downs []*projection
}

// expertScratch is the part of a pass that experts use.
type expertScratch struct {
	routes               nn.Routes
	chosen               []int // the experts that have any rows
	logits, outputs, sum Buffer
	inputs, hidden       inputBuffer
}

// experts takes them from a tensor each, or from two stacks.
func (l *loader) experts(at string, described family.Experts) experts {
	e := experts{Experts: described, logits: l.projection(at, described.Logits, l.Width, described.Count)}
	e.logits.staysExact = true
	at += e.Name
	isStacked := l.Has(at + "gate_up_proj")
	for i := 0; i < e.Count && l.Err == nil; i++ {
		toHidden, fromHidden := unbiased("gate_proj", "up_proj").Then(e.Activation), unbiased("down_proj")
		var up, down *projection
		if isStacked {
			up = l.fromStack(at+"gate_up_proj", i, toHidden, e.Count, 2*e.Hidden, l.Width)
			down = l.fromStack(at+"down_proj", i, fromHidden, e.Count, l.Width, e.Hidden)
		} else {
			own := fmt.Sprintf("%s%d.", at, i)
			up = l.projection(own, toHidden, l.Width, e.Hidden, e.Hidden)
			down = l.projection(own, fromHidden, e.Hidden, l.Width)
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
	logits := p.experts.logits.Matrix(x.Rows(), e.Count)
	p.project(e.logits, logits, x)
	router := e.Router
	router.Pool = p.pool
	p.check(router.Route(&p.experts.routes, logits))
}

// apply takes each token through the experts of its route, and returns their weighted sum.
func (e *experts) apply(p *Pass, x tensor.Matrix) tensor.Matrix {
	s, rows := &p.experts, x.Rows()*e.Router.TopK
	inputs, hidden := p.layerInput(&s.inputs, rows, p.Width), p.layerInput(&s.hidden, rows, e.Hidden)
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
	for expert := range e.Count {
		if first, end := s.routes.Rows(expert); first < end {
			s.chosen = append(s.chosen, expert)
			largest = max(largest, readingRows+end-first)
			total += readingRows + end - first
			p.count(e.ups[expert], end-first)
			p.count(e.downs[expert], end-first)
		}
	}
	return p.layers().areConcurrent && largest*partsForEachThread*p.pool.Options().Threads <= total
}

type withSharedExpert struct {
	experts
	shared denseFeedForward
	gate   *projection
}

func (l *loader) withSharedExpert(at string, described family.WithSharedExpert) (f withSharedExpert) {
	f.experts = l.experts(at, described.Experts)
	f.shared = l.gatedFeedForward(at, described.Shared)
	f.gate = l.projection(at, described.Gate, l.Width, 1)
	f.gate.staysExact = true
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

type besideExperts struct {
	dense   denseFeedForward
	experts experts

	routerNorm, inputNorm, denseOutputNorm, outputNorm norm
}

func (l *loader) besideExperts(at string, described family.BesideExperts) (f besideExperts) {
	f.dense = l.gatedFeedForward(at, described.Dense)
	f.experts = l.experts(at, described.Experts)
	f.experts.Router.Scales = l.Vector(at+"router.per_expert_scale", f.experts.Count)
	f.routerNorm = norm{name: "router.scale", gain: l.Vector(at+"router.scale", l.Width)}
	for i := range f.routerNorm.gain {
		f.routerNorm.gain[i] *= float32(1 / math.Sqrt(float64(l.Width)))
	}
	f.inputNorm = l.norm(at, "pre_feedforward_layernorm_2", l.Width)
	f.denseOutputNorm = l.norm(at, "post_feedforward_layernorm_1", l.Width)
	f.outputNorm = l.norm(at, "post_feedforward_layernorm_2", l.Width)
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
