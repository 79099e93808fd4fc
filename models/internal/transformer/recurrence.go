package transformer

import (
	"cmp"
	"math"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/seqstate"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

type recurrence struct {
	family.Recurrence

	// input gives q, k and v, then a and b, and then the gate.
	input, output   *projection
	filter, zeros   tensor.Matrix
	unitGains, gain []float32
}

func (r *recurrence) keys() int   { return r.Rule.KeyHeads * r.Rule.KeySize }
func (r *recurrence) values() int { return r.Rule.Heads * r.Rule.ValueSize }

// channels returns the columns that are convolved, and inputs those on which the state depends.
func (r *recurrence) channels() int { return 2*r.keys() + r.values() }
func (r *recurrence) inputs() int   { return r.channels() + 2*r.Rule.Heads }

// stateValues counts the rule's state, and after it the rows that the next convolution reads.
func (r *recurrence) stateValues() int { return r.Rule.StateValues() + (r.Taps-1)*r.channels() }

func (l *loader) recurrence(at string, described family.Recurrence) recurrence {
	r := recurrence{Recurrence: described}
	at += r.Name
	heads := r.Rule.Heads
	parts := unbiased("in_proj_qkv", "in_proj_a", "in_proj_b", "in_proj_z")
	r.input = l.projection(at, parts, l.Width, r.channels(), heads, heads, r.values())
	r.output = l.projection(at, unbiased("out_proj"), r.values(), l.Width)
	r.filter = l.Flattened(at+"conv1d.weight", r.channels(), 1, r.Taps).T().Convert(tensor.Float32)
	r.gain = l.Vector(at+"norm.weight", r.Rule.ValueSize)
	r.Rule.Biases = l.Vector(at+"dt_bias", heads)
	r.Rule.Rates = l.Vector(at+"A_log", heads)
	if !l.Reads() {
		return r
	}
	for i, logarithm := range r.Rule.Rates {
		r.Rule.Rates[i] = float32(math.Exp(float64(logarithm)))
	}
	r.zeros = tensor.New(tensor.Float32, r.Taps-1, r.channels())
	// A length of 1 is a root mean square of 1/√size, and queries are scaled by that once more.
	size := float64(r.Rule.KeySize)
	ofQueries, ofKeys := []float32{float32(1 / size)}, []float32{float32(1 / math.Sqrt(size))}
	r.unitGains = slices.Concat(slices.Repeat(ofQueries, r.keys()), slices.Repeat(ofKeys, r.keys()))
	return r
}

func (r recurrence) mix(p *Pass, block int, x tensor.Matrix, _ bool) branch {
	all := p.wide.Matrix(x.Rows(), r.inputs()+r.values())
	p.project(r.input, all, x)
	inputs, work := columns(all, 0, r.inputs()), p.added.Matrix(x.Rows(), r.channels())
	p.needScratch(len(p.sequences))
	p.forEachSequence(func(i int) error {
		s := &p.sequences[i]
		if s.State == nil {
			return r.advance(p, p.rowsOf(i, work), p.rowsOf(i, inputs), nil, nil)
		}
		own := s.State.Snapshots(block)
		if err := r.catchUp(p, own, &p.scratch[i]); err != nil {
			return err
		}
		return r.extend(p, own, s, p.rowsOf(i, work), p.rowsOf(i, inputs))
	})
	const operationsForEachValue = 7
	p.Operations += operationsForEachValue * float64(x.Rows()) * float64(r.values()*r.Rule.KeySize)

	results, y := columns(work, 2*r.keys(), r.values()), p.layerInput(&p.normed, x.Rows(), r.values())
	p.check(nn.RMSNormHeads(results, results, r.Rule.ValueSize, r.gain, p.Epsilon, p.pool))
	p.check(nn.Gate(y, columns(all, r.inputs(), r.values()), results, linear.SiLU, p.pool))
	return branch{y, r.output}
}

// catchUp follows a rewind to a token that has no snapshot. It runs the logged inputs up to there again.
func (r *recurrence) catchUp(p *Pass, m *seqstate.Snapshots, scratch *Buffer) error {
	missed := m.Missed()
	if missed.Rows() == 0 {
		return nil
	}
	return m.Add(m.Len(), false, func(before, after []float32) error {
		return r.advance(p, scratch.Matrix(missed.Rows(), r.channels()), missed, before, after)
	})
}

// extend adds a sequence's tokens. It stops for a snapshot at each mark, before the tentative tokens, and at the end.
func (r *recurrence) extend(p *Pass, m *seqstate.Snapshots, s *Sequence, work, inputs tensor.Matrix) error {
	start := m.Len()
	end := start + inputs.Rows()
	settled := max(0, end-s.Tentative)
	if err := m.BeginPass(settled); err != nil {
		return err
	}
	for at := start; at < end; {
		stop := end
		if settled > at {
			stop = settled
		}
		for _, mark := range s.Marks {
			if mark > at && mark <= settled {
				stop = min(stop, mark)
			}
		}
		own := func(all tensor.Matrix) tensor.Matrix { return Rows(all, at-start, stop-at) }
		err := m.Add(stop, stop <= settled && slices.Contains(s.Marks, stop), func(before, after []float32) error {
			return r.advance(p, own(work), own(inputs), before, after)
		})
		if err != nil {
			return err
		}
		at = stop
	}
	return m.EndPass(inputs, settled)
}

// advance takes some tokens from one state to another, either of which may be nil. It leaves their results in work,
// in place of the values.
func (r *recurrence) advance(p *Pass, work, inputs tensor.Matrix, before, after []float32) error {
	const lengthEpsilon = 1e-6
	rule, raw := r.Rule, columns(inputs, 0, r.channels())
	rule.Pool = p.pool
	stateBefore, rowsBefore := r.split(before)
	stateAfter, rowsAfter := r.split(after)
	err := nn.Convolve(work, raw, rowsBefore, r.filter, r.Activation, p.pool)
	if after != nil {
		err = cmp.Or(err, keepLastRows(rowsAfter, rowsBefore, raw))
	}
	qk := columns(work, 0, 2*r.keys())
	err = cmp.Or(err, nn.RMSNormHeads(qk, qk, rule.KeySize, r.unitGains, lengthEpsilon/float32(rule.KeySize), p.pool))
	in := nn.DeltaInputs{
		Q: columns(work, 0, r.keys()),
		K: columns(work, r.keys(), r.keys()),
		V: columns(work, 2*r.keys(), r.values()),
		A: columns(inputs, r.channels(), rule.Heads),
		B: columns(inputs, r.channels()+rule.Heads, rule.Heads),
	}
	return cmp.Or(err, rule.Forward(in.V, in, stateBefore, stateAfter))
}

func (r *recurrence) split(state []float32) (ofRule []float32, rows tensor.Matrix) {
	if state == nil {
		return nil, r.zeros
	}
	size := r.Rule.StateValues()
	return state[:size], tensor.Of(r.Taps-1, r.channels(), state[size:])
}

// keepLastRows fills dst with the last rows of two matrices, one below the other. The first is as high as dst.
func keepLastRows(dst, first, second tensor.Matrix) error {
	newer := min(dst.Rows(), second.Rows())
	older := dst.Rows() - newer
	err := first.ReadRows(Rows(dst, 0, older), newer)
	return cmp.Or(err, second.ReadRows(Rows(dst, older, newer), second.Rows()-newer))
}

func (r recurrence) remembers() seqstate.Part {
	return seqstate.Recurrence{Values: r.stateValues(), Inputs: r.inputs()}
}
