package transformer

import (
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// A norm with no name is one that the model lacks.
type norm struct {
	name       string
	gain, bias []float32
}

func (n norm) exists() bool { return n.name != "" }

func (l *loader) norm(at, name string, size int) norm {
	n := norm{name: name}
	if !n.exists() {
		return n
	}
	stem := at + n.name
	gain, bias := stem+".weight", stem+".bias"
	if l.Has(stem + ".gamma") { // as the first BERTs name them
		gain, bias = stem+".gamma", stem+".beta"
	}
	n.gain = l.Vector(gain, size)
	switch l.NormKind {
	case family.LayerNorm:
		n.bias = l.Vector(bias, size)
	case family.RMSNormFromOne:
		for i := range n.gain {
			n.gain[i]++
		}
	}
	return n
}

func (p *Pass) normalize(y, x tensor.Matrix, n norm) {
	switch {
	case !n.exists():
	case p.NormKind.IsRMS():
		p.check(nn.RMSNorm(y, x, n.gain, p.Epsilon, p.pool))
	default:
		p.check(nn.LayerNorm(y, x, n.gain, n.bias, p.Epsilon, p.pool))
	}
}

// addAndNormalize adds a term to x, and normalizes the sum into y.
func (p *Pass) addAndNormalize(y, x, term tensor.Matrix, n norm) {
	if n.exists() && p.NormKind.IsRMS() {
		p.check(nn.AddRMSNorm(y, x, term, n.gain, p.Epsilon, p.pool))
		return
	}
	p.check(nn.Add(x, x, term, p.pool))
	p.normalize(y, x, n)
}
