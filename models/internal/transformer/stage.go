package transformer

import (
	"math"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// A Stage is a step that follows pooling: a layer of a classifier, or a module of sentence-transformers.
type Stage struct {
	Layer *linear.Layer // nil: the stage scales each row to a length of 1
	Tanh  bool
	norm  norm
}

// Finish takes a row for each text through some stages. It follows a run, whose result it may overwrite.
func (p *Pass) Finish(x tensor.Matrix, stages []Stage) (tensor.Matrix, error) {
	into, other := &p.normed, &p.wide
	for _, stage := range stages {
		if stage.Layer == nil { // a length of 1 is a root mean square of 1/√width
			gain := slices.Repeat([]float32{float32(1 / math.Sqrt(float64(x.Cols())))}, x.Cols())
			p.do(nn.RMSNorm(x, x, gain, 1e-24/float32(x.Cols()), p.pool))
			continue
		}
		y := into.Matrix(x.Rows(), stage.Layer.Out())
		p.apply(stage.Layer, y, x, false)
		if stage.Tanh {
			p.do(nn.Tanh(y, y, p.pool))
		}
		p.normalize(y, y, stage.norm)
		x, into, other = y, other, into
	}
	return x, p.err
}
