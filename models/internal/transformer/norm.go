package transformer

import (
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

type normKind int

const (
	layerNorm normKind = iota
	layerNormWithoutBias
	rmsNorm
	rmsNormFromOne // the gain is stored less one
)

func (k normKind) isRMS() bool { return k == rmsNorm || k == rmsNormFromOne }

// A norm with no name is one that the model lacks.
type norm struct {
	name       string
	gain, bias []float32
}

func normNamed(name string) norm { return norm{name: name} }

func (n norm) exists() bool { return n.name != "" }

func (l *loader) norm(at string, n norm, size int) norm {
	if !n.exists() {
		return n
	}
	stem := at + n.name
	gain, bias := stem+".weight", stem+".bias"
	if l.tensors.has(stem + ".gamma") { // as the first BERTs name them
		gain, bias = stem+".gamma", stem+".beta"
	}
	n.gain = l.vector(gain, size)
	switch l.normKind {
	case layerNorm:
		n.bias = l.vector(bias, size)
	case rmsNormFromOne:
		for i := range n.gain {
			n.gain[i]++
		}
	}
	return n
}

func (p *Pass) normalize(y, x tensor.Matrix, n norm) {
	switch {
	case !n.exists():
	case p.normKind.isRMS():
		p.check(nn.RMSNorm(y, x, n.gain, p.epsilon, p.pool))
	default:
		p.check(nn.LayerNorm(y, x, n.gain, n.bias, p.epsilon, p.pool))
	}
}

// addAndNormalize adds a term to x, and normalizes the sum into y.
func (p *Pass) addAndNormalize(y, x, term tensor.Matrix, n norm) {
	if n.exists() && p.normKind.isRMS() {
		p.check(nn.AddRMSNorm(y, x, term, n.gain, p.epsilon, p.pool))
		return
	}
	p.check(nn.Add(x, x, term, p.pool))
	p.normalize(y, x, n)
}
