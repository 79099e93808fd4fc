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
	case p.normKind == rmsNorm || p.normKind == rmsNormFromOne:
		p.check(nn.RMSNorm(y, x, n.gain, p.epsilon, p.pool))
	default:
		p.check(nn.LayerNorm(y, x, n.gain, n.bias, p.epsilon, p.pool))
	}
}
