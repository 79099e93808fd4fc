package transformer

import (
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// A plainFeedForward is down(activation(up(x))).
type plainFeedForward struct {
	hidden     int
	activation linear.Activation
	up, down   *projection
}

func (f plainFeedForward) load(l *loader, at string) feedForward {
	f.up = l.projection(at, f.up.then(f.activation), l.Width, f.hidden)
	f.down = l.projection(at, f.down, f.hidden, l.Width)
	return f
}

func (f plainFeedForward) forward(p *Pass, x tensor.Matrix) branch {
	hidden := p.wide.Matrix(x.Rows(), f.hidden)
	p.project(f.up, hidden, x)
	return branch{hidden, f.down}
}

// A gatedFeedForward is down(activation(gate(x)) × other(x)). Its up has the gate, and then the other half.
type gatedFeedForward plainFeedForward

func (f gatedFeedForward) load(l *loader, at string) feedForward {
	f.up = l.projection(at, f.up, l.Width, f.hidden, f.hidden)
	f.down = l.projection(at, f.down, f.hidden, l.Width)
	return f
}

func (f gatedFeedForward) forward(p *Pass, x tensor.Matrix) branch {
	halves := p.wide.Matrix(x.Rows(), 2*f.hidden)
	p.project(f.up, halves, x)
	gate := columns(halves, 0, f.hidden)
	p.check(nn.Gate(gate, gate, columns(halves, f.hidden, f.hidden), f.activation, p.pool))
	return branch{gate, f.down}
}
