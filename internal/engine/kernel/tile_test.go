package kernel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// forEachGemm calls test with every kernel: each instruction set, width of panel and type of weights.
func forEachGemm(t *testing.T, test func(*testing.T, *Gemm)) {
	for _, isa := range Available() {
		dtypes := []view.DType{view.Float32, view.BFloat16, view.Float16}
		if isa.withoutDot != nil {
			dtypes = dtypes[:1] // all become bfloat16
		}
		for _, set := range isa.widths {
			for _, dtype := range dtypes {
				t.Run(fmt.Sprintf("%s/%d/%v", isa.Name, set.panelWidth, dtype), func(t *testing.T) {
					g := isa.Gemm(dtype, set.panelWidth, true)
					require.Equal(t, set.panelWidth, g.PanelWidth())
					test(t, g)
				})
			}
		}
	}
}

func smallIntegers(random *rand.Rand, dtype view.DType, rows, cols int) view.Matrix {
	m := view.New(dtype, rows, cols)
	for i := range rows * cols {
		m.Set(i/cols, i%cols, float32(random.IntN(17)-8))
	}
	return m
}

// A tileCase is the arguments for the tallest and widest tile, and its exact result.
type tileCase struct {
	args       Tile
	out, exact view.Matrix
}

func newTileCase(g *Gemm, depth int) *tileCase {
	const panels = 4
	random, space, cols := rand.New(rand.NewPCG(1, uint64(depth))), NewWorkspace(), panels*g.panelWidth
	w, x := smallIntegers(random, g.Weights, cols, depth), smallIntegers(random, view.Float32, MaxRows, depth)
	start, input := smallIntegers(random, view.Float32, MaxRows, cols), view.New(g.Input, MaxRows, g.InputWidth(depth))
	g.CopyInput(space, input, x)

	c := &tileCase{args: space.Tile, out: view.New(view.Float32, MaxRows, cols), exact: view.New(view.Float32, MaxRows, cols)}
	a := &c.args
	a.PanelStride, a.StreamStride = g.PanelBytes(depth), g.StreamStride(panels*g.PanelBytes(depth))
	a.W, a.Widened = mem.Start(mem.Aligned(g.streams*a.StreamStride)), mem.Start(mem.Aligned(4*g.panelWidth*depth))
	a.X, a.XStride, a.Steps = input.Ptr(0, 0), input.RowBytes(), g.Steps(depth)
	a.Start, a.StartStride, a.Out, a.OutStride = start.Ptr(0, 0), start.RowBytes(), c.out.Ptr(0, 0), c.out.RowBytes()
	for p := range panels {
		g.PackPanel(space, a.W.Add(p*a.PanelStride), a.StreamStride, w.Slice(p*g.panelWidth, (p+1)*g.panelWidth, 0, depth))
	}
	for i := range MaxRows * cols {
		sum := start.At(i/cols, i%cols)
		for k := range depth {
			sum += x.At(i/cols, k) * w.At(i%cols, k)
		}
		c.exact.Set(i/cols, i%cols, sum)
	}
	return c
}

// isRight reports whether the routine computes just so many rows and columns.
func (c *tileCase) isRight(routine func(*Tile), rows, cols int) bool {
	const untouched = 0.5
	floats := func(m view.Matrix) []float32 { return mem.Slice[float32](m.Ptr(0, 0), m.Rows()*m.Cols()) }
	got, want := floats(c.out), slices.Clone(floats(c.exact))
	for i := range got {
		if got[i] = untouched; i/c.out.Cols() >= rows || i%c.out.Cols() >= cols {
			want[i] = untouched
		}
	}
	routine(&c.args)
	return slices.Equal(want, got)
}

// The driver picks among the routines by size, so small layers would leave most of them untried.
func TestEveryRoutineAtEveryDepth(t *testing.T) {
	forEachGemm(t, func(t *testing.T, g *Gemm) {
		for depth := 1; depth <= 49; depth++ { // three turns of the longest loop
			c := newTileCase(g, depth)
			for rows := 1; rows <= MaxRows; rows++ {
				check := func(name string, routine func(*Tile), panels int) {
					if routine != nil {
						require.True(t, c.isRight(routine, rows, panels*g.panelWidth), "%s, %d rows, depth %d", name, rows, depth)
					}
				}
				routines := g.Tiles[rows]
				require.NotNil(t, routines.One)
				check("One", routines.One, 1)
				check("Wide", routines.Wide, routines.WidePanels)
				check("Streaming", routines.Streaming, 1)
				check("Sparse", routines.Sparse, 1)
				clear(mem.Slice[byte](c.args.Widened, 4*g.panelWidth*depth))
				check("Widening", routines.Widening, 1)
				check("Widened", routines.Widened, 1)
			}
		}
	})
}

func TestFewOutputsGetTheNarrowestPanelThatHoldsThem(t *testing.T) {
	isa := &ISA{arithmetic: &arithmetic{streams: 1, widths: []tileSet{{panelWidth: 64}, {panelWidth: 32}, {panelWidth: 16}}}}
	for outputs, want := range map[int]int{0: 16, 16: 16, 17: 32, 33: 64, 65: 64} {
		require.Equal(t, want, isa.Gemm(view.Float32, outputs, false).PanelWidth(), "%d outputs", outputs)
	}
}
