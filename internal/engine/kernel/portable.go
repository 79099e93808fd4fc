package kernel

import (
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// The portable kernel is made of gonum's dot product. Its Sgemm and Saxpy will
// not do: they skip a zero in x, which hides a NaN or Inf in W.
const portableRows, portableWidth = 6, 8

func portableSet() *Set {
	s := &Set{strided: new(stridedTiles)}
	for _, dtype := range []view.DType{float32Type, bfloat16Type, float16Type} {
		g := Gemm{
			Packing: Packing{Type: dtype, Order: RowBlocks, Width: portableWidth, Streams: 1},
			Rows:    portableRows, RowUnit: 1, Step: 1, Tiles: make([]Routines, portableRows+1),
		}
		for rows := 1; rows <= portableRows; rows++ {
			g.Tiles[rows].One = func(t *Tile) { portableTile(t, dtype, rows) }
		}
		for rows := 1; rows <= StridedRows; rows++ {
			s.strided[dtype][rows] = []stridedTile{{func(a *Strided) { portableStrided(a, dtype, rows) }, StridedUnit}}
		}
		s.gemms = append(s.gemms, g)
	}
	return s
}

// floatsAt returns the values at p, which it widens into room unless they are float32.
func floatsAt(p mem.Ptr, dtype view.DType, room []float32) []float32 {
	switch dtype {
	case view.BFloat16:
		for i, half := range mem.Slice[uint16](p, len(room)) {
			room[i] = view.WidenBF16(half)
		}
	case view.Float16:
		for i, half := range mem.Slice[uint16](p, len(room)) {
			room[i] = view.WidenF16(half)
		}
	default:
		return mem.Slice[float32](p, len(room))
	}
	return room
}

func portableTile(t *Tile, dtype view.DType, rows int) {
	out := func(row int) []float32 { return mem.Slice[float32](t.Out.Add(row*t.OutStride), portableWidth) }
	for row := range rows {
		copy(out(row), mem.Slice[float32](t.Start.Add(row*t.StartStride), portableWidth))
	}
	for k := 0; k < t.Steps; k += RowBlock {
		depth := min(RowBlock, t.Steps-k)
		for col := range portableWidth {
			weights := floatsAt(t.W.Add(dtype.Size()*(k*portableWidth+col*depth)), dtype, mem.Slice[float32](t.Decoded, depth))
			for row := range rows {
				// Sdot's order follows the alignment of its first operand, and only the weights' is the same in every call.
				out(row)[col] += gonum.Implementation{}.Sdot(depth, weights, 1, mem.Slice[float32](t.X.Add(row*t.XStride+4*k), depth), 1)
			}
		}
	}
}

func portableStrided(a *Strided, dtype view.DType, rows int) {
	var room [StridedUnit]float32
	for col := 0; col < a.panels*StridedUnit; col += StridedUnit {
		out := func(row int) []float32 { return mem.Slice[float32](a.out.Add(row*a.OutStride+4*col), StridedUnit) }
		for row := 0; row < rows && !a.Continues; row++ {
			clear(out(row))
		}
		for k := range a.Steps {
			weights := floatsAt(a.w.Add(k*a.WStride+col*dtype.Size()), dtype, room[:])
			for row := range rows {
				x, sums := *mem.At[float32](a.X.Add(row*a.XStride + 4*k)), out(row)
				for j, weight := range weights {
					sums[j] += x * weight
				}
			}
		}
	}
}
