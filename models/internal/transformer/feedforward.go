package transformer

import (
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
)

// A denseFeedForward is a plain one, or a gated one.
type denseFeedForward struct {
	hidden   int
	isGated  bool
	up, down *projection
}

func (l *loader) plainFeedForward(at string, f family.PlainFeedForward) denseFeedForward {
	up := l.projection(at, f.Up.Then(f.Activation), l.Width, f.Hidden)
	return denseFeedForward{hidden: f.Hidden, up: up, down: l.projection(at, f.Down, f.Hidden, l.Width)}
}

func (l *loader) gatedFeedForward(at string, f family.GatedFeedForward) denseFeedForward {
	up := l.projection(at, f.Up.Then(f.Activation), l.Width, f.Hidden, f.Hidden)
	return denseFeedForward{hidden: f.Hidden, isGated: true, up: up, down: l.projection(at, f.Down, f.Hidden, l.Width)}
}

func (f denseFeedForward) forward(p *Pass, s stream) branch {
	hidden := p.layerInput(&p.wide, s.input.Rows(), f.hidden)
	p.apply(f.up, hidden, s.input, linear.Call{Gated: f.isGated})
	return branch{hidden, f.down}
}
