package kernel

import (
	"math"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// The portable kernel is made of gonum's dot product. Its Sgemm and Saxpy will
// not do: they skip a zero in x, which hides a NaN or Inf in W.
const (
	portableWidth = 8
	portableBlock = 256 // values of k in one dot product
)

var portable = &ISA{
	Name: "portable",
	arithmetic: &arithmetic{
		lanes:   1,
		streams: 1,
		widths: []tileSet{{
			panelWidth: portableWidth,
			tilesF32:   portableTiles(nil),
			tilesBF16:  portableTiles(portableMovers.widenBF16),
			tilesF16:   portableTiles(portableMovers.widenF16),
		}},
		finish: finishers{
			None:     portableFinish(func(x float64) float64 { return x }),
			ReLU:     portableFinish(func(x float64) float64 { return max(x, 0) }),
			GELU:     portableFinish(gated(func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 })),
			GELUTanh: portableFinish(gated(tanhGate)),
			SiLU:     portableFinish(gated(sigmoid)),
		},
	},
	movers: &portableMovers,
}

var portableMovers = movers{
	widenBF16: portableWiden(view.WidenBF16), narrowBF16: portableNarrow(view.NarrowBF16),
	widenF16: portableWiden(view.WidenF16), narrowF16: portableNarrow(view.NarrowF16),
}

// portableTiles returns the tiles for weights that widen converts, or for float32 if it is nil.
func portableTiles(widen func(*run)) (tiles Tiles) {
	for rows := 1; rows <= MaxRows; rows++ {
		tiles[rows].One = func(t *Tile) { portableTile(t, rows, widen) }
	}
	return tiles
}

func portableTile(t *Tile, rows int, widen func(*run)) {
	out := func(row int) []float32 { return mem.Slice[float32](t.Out.Add(row*t.OutStride), portableWidth) }
	for row := range rows {
		copy(out(row), mem.Slice[float32](t.Start.Add(row*t.StartStride), portableWidth))
	}
	for k := 0; k < t.Steps; k += portableBlock {
		depth := min(portableBlock, t.Steps-k)
		for col := range portableWidth {
			weights, first := t.floats[:depth], k*portableWidth+col*depth
			if widen == nil {
				weights = mem.Slice[float32](t.W.Add(4*first), depth)
			} else {
				t.widening = run{src: t.W.Add(2 * first), dst: mem.Start(weights), count: depth}
				widen(&t.widening)
			}
			for row := range rows {
				x := mem.Slice[float32](t.X.Add(row*t.XStride+4*k), depth)
				out(row)[col] += gonum.Implementation{}.Sdot(depth, x, 1, weights, 1)
			}
		}
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func tanhGate(x float64) float64 { return sigmoid(2 * math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x)) }

// gated returns x·gate(x), with the limit 0 at −∞.
func gated(gate func(float64) float64) func(float64) float64 {
	return func(x float64) float64 { return max(x, -math.MaxFloat32) * gate(x) }
}

func portableFinish(activation func(float64) float64) func(*Finish) {
	return func(f *Finish) {
		for row := range f.Rows {
			y := mem.Slice[float32](f.Y.Add(row*f.YStride), f.Cols)
			for col, sum := range mem.Slice[float32](f.Sums.Add(row*f.SumsStride), f.Cols) {
				if f.Accumulate {
					sum += y[col]
				}
				y[col] = float32(activation(float64(sum)))
			}
		}
	}
}

func portableWiden(widen func(uint16) float32) func(*run) {
	return func(r *run) {
		dst := mem.Slice[float32](r.dst, r.count)
		for i, half := range mem.Slice[uint16](r.src, r.count) {
			dst[i] = widen(half)
		}
	}
}

func portableNarrow(narrow func(float32) uint16) func(*run) {
	return func(r *run) {
		dst := mem.Slice[uint16](r.dst, r.count)
		for i, value := range mem.Slice[float32](r.src, r.count) {
			dst[i] = narrow(value)
		}
	}
}
