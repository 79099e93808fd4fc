package coarse

import (
	"runtime"
	"slices"

	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/nibble"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// taskBytes of weights take a few microseconds, so threads end close together and claiming a task costs little.
const taskBytes = 64 << 10

// A product is the call in progress.
type product struct {
	*Layer
	y          view.Matrix
	scaled     []float32
	inputs     []nibble.Input
	accumulate bool
	taskTiles  int
	workers    []worker
	body       func(task, worker int)
}

type worker struct {
	tile nibble.Tile
	sums [tileOutputs]float32
	rows rows.Workspace
}

// Forward is roughly the exact layer's ForwardWith. The rows of x and y are dense and float32, and call has a Pool.
func (l *Layer) Forward(w *Workspace, y, x tensor.Matrix, call linear.Call) error {
	threads, err := crew.Of(call.Pool).Begin()
	if err != nil {
		return err
	}
	defer threads.End()
	p := &w.product
	if len(p.workers) < threads.Threads() {
		p.workers = make([]worker, threads.Threads())
		p.body = p.compute
	}
	p.Layer = l
	p.y = view.Matrix(y)
	p.accumulate = call.Accumulate
	p.taskTiles = max(1, taskBytes/(nibble.Streams*l.panelBytes()))
	p.roundInputs(view.Matrix(x))
	work := engine.Work(x.Rows(), y.Cols(), x.Cols())
	err = threads.Costing(work).Compute(engine.CeilDiv(l.tiles, p.taskTiles), p.body)
	runtime.KeepAlive(l)
	return err
}

func (p *product) roundInputs(x view.Matrix) {
	count := x.Rows() * p.blocks
	p.inputs = slices.Grow(p.inputs[:0], count)[:count]
	for row := range x.Rows() {
		values := mem.Slice[float32](x.Ptr(row, 0), x.Cols())
		if p.inverseGains != nil {
			p.scaled = slices.Grow(p.scaled[:0], len(values))[:len(values)]
			for k, gain := range p.inverseGains {
				p.scaled[k] = values[k] * gain
			}
			values = p.scaled
		}
		nibble.RoundInput(p.inputs[row*p.blocks:][:p.blocks], values)
	}
}

func (p *product) compute(task, workerIndex int) {
	w := &p.workers[workerIndex]
	w.tile = nibble.Tile{StreamStride: p.streamStride(), Blocks: p.blocks, Out: &w.sums}
	for tile := task * p.taskTiles; tile < min((task+1)*p.taskTiles, p.tiles); tile++ {
		w.tile.W = p.memory.Start().Add(tile * p.panelBytes())
		for row := range p.y.Rows() {
			w.tile.X = &p.inputs[row*p.blocks]
			p.kernels.Multiply(&w.tile)
			p.finish(w, row, tile*tileOutputs)
		}
	}
}

func (p *product) finish(w *worker, row, first int) {
	end := min(first+tileOutputs, p.y.Cols())
	if len(p.bias) > 0 {
		for i, bias := range p.bias[first:end] {
			w.sums[i] += bias
		}
	}
	y := p.y.Slice(row, row+1, first, end)
	sums := view.Dense(view.Float32, 1, end-first, tileOutputs, mem.Start(w.sums[:]))
	rows.Native().Finish(&w.rows, &y, &sums, rows.Activation(p.activation), p.accumulate)
}
