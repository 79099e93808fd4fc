package transformer

import (
	"github.com/packmul/packmul/linear"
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

func (f plainFeedForward) forward(p *Pass, s stream) branch {
	hidden := p.layerInput(&p.wide, s.input.Rows(), f.hidden)
	p.project(f.up, hidden, s.input)
	return branch{hidden, f.down}
}

// A gatedFeedForward is down(activation(gate(x)) × other(x)). Its up has the gate, and then the other half.
type gatedFeedForward plainFeedForward

func (f gatedFeedForward) load(l *loader, at string) feedForward { return f.loaded(l, at) }

func (f gatedFeedForward) loaded(l *loader, at string) gatedFeedForward {
	f.up = l.projection(at, f.up.gatedBy(f.activation), l.Width, f.hidden, f.hidden)
	f.down = l.projection(at, f.down, f.hidden, l.Width)
	return f
}

func (f gatedFeedForward) forward(p *Pass, s stream) branch { return plainFeedForward(f).forward(p, s) }
