package coarse

import (
	"slices"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/distance"
	"github.com/packmul/packmul/internal/engine/nibble"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

var learner distance.Learner

// A workspace is what the layers of a copy share.
type workspace struct {
	product
	halves transformer.Buffer // of a gated call
	// For each worker that fills. Those read a layer, which takes the engine's scratch itself.
	strips [][]float32
}

// A product is the call in progress.
type product struct {
	*layer
	y          view.Matrix
	rounding   nibble.Rounding
	inputs     []nibble.Input
	then       linear.Activation
	accumulate bool
	tasks      int
	ahead      int // how far its tiles prefetch
	body       func(task, worker int)
}

// ForwardWith is roughly the exact layer's. The rows of x and y are dense and float32, and call has a Pool.
func (l *layer) ForwardWith(y, x tensor.Matrix, call linear.Call) error {
	if !call.Gated {
		return l.multiply(y, x, call, l.activation)
	}
	halves := l.shared.halves.Matrix(y.Rows(), 2*y.Cols())
	if err := l.multiply(halves, x, call, linear.None); err != nil {
		return err
	}
	gate, up := halves.Slice(0, y.Rows(), 0, y.Cols()), halves.Slice(0, y.Rows(), y.Cols(), halves.Cols())
	return nn.Gate(y, gate, up, l.activation, call.Pool)
}

func (l *layer) multiply(y, x tensor.Matrix, call linear.Call, then linear.Activation) error {
	threads, err := crew.Of(call.Pool).Begin()
	if err != nil {
		return err
	}
	defer threads.End()
	p := &l.shared.product
	if p.body == nil {
		p.body = p.compute
	}
	work := engine.Work(x.Rows(), y.Cols(), x.Cols())
	p.layer, p.y, p.then, p.accumulate = l, view.Matrix(y), then, call.Accumulate
	p.tasks = min(l.tiles, engine.WantedTasks(work, threads.Threads()))
	p.roundInputs(view.Matrix(x))
	prefetch := learner.Begin()
	defer prefetch.End(distance.Size{Bytes: l.bytes(), Rows: x.Rows()})
	p.ahead = prefetch.Ahead(l.tile.Ahead)
	return threads.Costing(work).Compute(p.tasks, p.body)
}

func (p *product) roundInputs(x view.Matrix) {
	count := x.Rows() * p.blocks
	p.inputs = slices.Grow(p.inputs[:0], count)[:count]
	for row := range x.Rows() {
		values := mem.Slice[float32](x.Ptr(row, 0), x.Cols())
		p.kernels.RoundInput(&p.rounding, p.inputs[row*p.blocks:][:p.blocks], values, p.inverseGains)
	}
}

func (p *product) compute(task, worker int) {
	s := engine.TakeScratch(worker)
	defer s.Release()
	sums := mem.Slice[float32](s.Room(4*nibble.MostRows*tileOutputs), nibble.MostRows*tileOutputs)
	s.Nibbles = p.tile
	s.Nibbles.Ahead = p.ahead
	s.Nibbles.XStride, s.Nibbles.Out = p.blocks*nibble.InputBytes, &sums[0]
	for tile := task * p.tiles / p.tasks; tile < (task+1)*p.tiles/p.tasks; tile++ {
		s.Nibbles.W = p.memory.Start().Add(tile * p.panelBytes())
		for row := 0; row < p.y.Rows(); row += p.kernels.Rows() {
			height := min(p.kernels.Rows(), p.y.Rows()-row)
			s.Nibbles.X = &p.inputs[row*p.blocks]
			p.kernels.TileOf(height)(&s.Nibbles)
			p.finish(s, sums[:height*tileOutputs], row, tile*tileOutputs)
		}
		s.Courtesy.Spend((p.y.Rows() + tuning.WeightRows) * tileOutputs * p.blocks * nibble.Depth)
	}
	s.Nibbles = nibble.Tile{}
}

func (p *product) finish(s *engine.Scratch, sums []float32, row, first int) {
	end := min(first+tileOutputs, p.y.Cols())
	for at := 0; at < len(sums) && len(p.bias) > 0; at += tileOutputs {
		for i, bias := range p.bias[first:end] {
			sums[at+i] += bias
		}
	}
	y := p.y.Slice(row, row+len(sums)/tileOutputs, first, end)
	own := view.Dense(view.Float32, y.Rows(), y.Cols(), tileOutputs, mem.Start(sums))
	rows.Native().Finish(&s.Rows, &y, &own, rows.Activation(p.then), p.accumulate)
}
