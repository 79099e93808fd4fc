package transformer

import (
	"cmp"
	"math"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// A Stage is a step that follows pooling: a layer of a classifier, or a module of sentence-transformers.
// Its zero value scales each row to a length of 1.
type Stage struct {
	dense *projection
	norm  norm
}

// AddDense makes a stage of a layer, which the model then owns.
func (m *Model) AddDense(layer *linear.Layer) Stage {
	m.Own(layer)
	return Stage{dense: m.add(&projection{layer: layer})}
}

// Finish takes a row for each text through some stages. It follows a run, whose result it may overwrite.
func (p *Pass) Finish(x tensor.Matrix, stages []Stage) (tensor.Matrix, error) {
	into, other := &p.normed.Buffer, &p.wide.Buffer
	for _, stage := range stages {
		if stage.dense == nil { // a length of 1 is a root mean square of 1/√width
			gain := slices.Repeat([]float32{float32(1 / math.Sqrt(float64(x.Cols())))}, x.Cols())
			p.check(nn.RMSNorm(x, x, gain, 1e-24/float32(x.Cols()), p.pool))
			continue
		}
		y := into.Matrix(x.Rows(), stage.dense.layer.Out())
		p.project(stage.dense, y, x)
		p.normalize(y, y, stage.norm)
		x = y
		into, other = other, into
	}
	if len(p.Classifier) > 0 {
		p.err = cmp.Or(p.CheckFiles(), p.err)
	}
	return x, p.err
}
