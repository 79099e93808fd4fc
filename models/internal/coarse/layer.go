package coarse

import (
	"math"
	"runtime"
	"slices"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/nibble"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/offheap"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

const tileOutputs = nibble.Streams * nibble.Width

func kernels() *nibble.Kernels {
	level, err := backend.Level()
	if err != nil {
		return nil
	}
	return nibble.For(level)
}

// A layer is the copy of one.
type layer struct {
	exact      *linear.Layer
	shared     *workspace
	bias       []float32
	activation linear.Activation

	// The weights of each input are multiplied by its gain before they are rounded, and x is divided by it.
	gains, inverseGains []float32

	kernels       *nibble.Kernels
	tile          nibble.Tile // with only its sizes
	blocks, tiles int
	filled        int // tiles
	memory        offheap.Memory
	cleanup       runtime.Cleanup
}

// newLayer returns a copy that has no weights yet. There must be kernels.
func newLayer(exact *linear.Layer, bias []float32, activation linear.Activation, shared *workspace) *layer {
	l := &layer{
		exact:      exact,
		shared:     shared,
		bias:       bias,
		activation: activation,
		kernels:    kernels(),
		blocks:     engine.CeilDiv(exact.In(), nibble.Depth),
		tiles:      engine.CeilDiv(exact.Out(), tileOutputs),
	}
	l.inverseGains = slices.Repeat([]float32{1}, l.blocks*nibble.Depth)
	l.layOut(tuning.Host.LinearAhead)
	return l
}

func (l *layer) panelBytes() int { return l.blocks * l.tile.BlockStride }

// layOut puts a tile's four panels in one stream, block by block, or else keeps four out of each other's cache sets.
func (l *layer) layOut(linearAhead int) {
	if linearAhead > 0 {
		l.tile = nibble.Tile{StreamStride: nibble.BlockBytes, BlockStride: nibble.Streams * nibble.BlockBytes}
		l.tile.Ahead = linearAhead
	} else {
		l.tile = nibble.Tile{BlockStride: nibble.BlockBytes, Ahead: tuning.NibbleAhead}
		ways := engine.CeilDiv(l.tiles*l.panelBytes(), mem.L1WayBytes)
		l.tile.StreamStride = ways*mem.L1WayBytes + mem.L1WayBytes/nibble.Streams
	}
	l.tile.Blocks = l.blocks
}

func (l *layer) bytes() int { return (nibble.Streams-1)*l.tile.StreamStride + l.tiles*l.panelBytes() }

func (l *layer) isFilled() bool { return l.filled == l.tiles }

// fill rounds some more of the weights, which takes a few milliseconds.
func (l *layer) fill(threads *pool.Pool) (err error) {
	const weightsForEachThread = 1 << 20
	if l.memory == nil {
		l.memory, err = offheap.Allocate(l.bytes())
		if err != nil {
			return err
		}
		l.cleanup = runtime.AddCleanup(l, offheap.Memory.Release, l.memory)
	}
	call, err := crew.Of(threads).Begin()
	if err != nil {
		return err
	}
	defer call.End()
	w := l.shared
	for len(w.strips) < call.Threads() {
		w.strips = append(w.strips, nil)
	}
	tiles := call.Threads() * engine.CeilDiv(weightsForEachThread, tileOutputs*l.blocks*nibble.Depth)
	tiles = min(tiles, l.tiles-l.filled)
	errs := make([]error, tiles*nibble.Streams)
	err = call.Compute(len(errs), func(i, worker int) {
		errs[i] = l.fillPanel(l.filled*nibble.Streams+i, &w.strips[worker])
	})
	if failed := slices.IndexFunc(errs, func(err error) bool { return err != nil }); failed >= 0 {
		return errs[failed]
	}
	if err == nil {
		l.filled += tiles
	}
	return err
}

func (l *layer) fillPanel(panel int, strip *[]float32) error {
	first, in := panel*nibble.Width, l.exact.In()
	outputs := min(nibble.Width, l.exact.Out()-first)
	if outputs <= 0 {
		return nil
	}
	values := l.blocks * nibble.Depth * nibble.Width
	*strip = slices.Grow((*strip)[:0], values)[:values]
	clear((*strip)[in*nibble.Width:])
	byK := tensor.Of(in, nibble.Width, (*strip)[:in*nibble.Width])
	if err := l.exact.ReadRows(byK.Slice(0, in, 0, outputs).T(), first); err != nil {
		return err
	}
	if l.gains != nil {
		rows.Call(rows.Native().ScaleRows, &rows.Args{
			Y: mem.Start(*strip), YStride: 4 * nibble.Width,
			A: mem.Start(*strip), AStride: 4 * nibble.Width,
			B: mem.Start(l.gains), BStride: 4,
			Rows: in, Count: nibble.Width,
		})
	}
	at := panel%nibble.Streams*l.tile.StreamStride + panel/nibble.Streams*l.panelBytes()
	l.kernels.RoundWeights(l.memory[at:], l.tile.BlockStride, *strip)
	return nil
}

// close frees the copy, but not the exact layer.
func (l *layer) close() {
	if l.memory != nil {
		l.cleanup.Stop()
		l.memory.Release()
	}
	l.memory = nil
	l.filled = 0
}

// observe notes how large each input of the layer is. It must come before fill. The rows of x are dense and float32.
func (l *layer) observe(x tensor.Matrix) {
	// On SmolLM2 these take a fifth off the error of the guesses' probabilities.
	const floor, power = 0.3, 0.35
	sizes := make([]float64, x.Cols())
	var total float64
	for row := range x.Rows() {
		for k, value := range mem.Slice[float32]((*view.Matrix)(&x).Ptr(row, 0), x.Cols()) {
			size := math.Abs(float64(value))
			sizes[k] += size
			total += size
		}
	}
	if !(total > 0 && total < math.MaxFloat32) {
		return
	}
	l.gains = make([]float32, len(sizes))
	for k, size := range sizes {
		gain := math.Pow(size/total*float64(len(sizes))+floor, power)
		l.gains[k] = float32(gain)
		l.inverseGains[k] = float32(1 / gain)
	}
}
