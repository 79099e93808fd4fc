package engine

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// runnableSets lists those that this CPU has.
func runnableSets() []*kernel.Set {
	lacks := func(s *kernel.Set) bool { return !slices.Contains(isa.Available(), s.Level) || !s.HasItsFeatures() }
	return slices.DeleteFunc(slices.Clone(kernel.Sets()), lacks)
}

func forEachKernel(visit func(*kernel.Set, *kernel.Gemm)) {
	for _, set := range runnableSets() {
		for g := range set.Gemms {
			visit(set, g)
			if g.Tall != nil {
				visit(set, g.Tall)
			}
		}
	}
}

// operandFor lays weights out for one kernel, whichever NewOperand would choose.
func operandFor(set *kernel.Set, g *kernel.Gemm, out, in int) Operand {
	o, edge := Operand{set: set}, g
	if !g.IsCompact() {
		edge = set.Choose(g.Type, (out-1)%g.Width+1, false)
	}
	if edge.Width == g.Width { // which may be a tall kernel
		edge = g
	}
	o.layOut(g, edge, out, in)
	return o
}

// routinesOf lists a tile's routines, with each that fills the shared copy before the one that reads it.
func routinesOf(r kernel.Routines) []kernel.Spanning {
	all := []kernel.Spanning{r.Wide, r.Streaming}
	for _, routine := range []func(*kernel.Tile){r.One, r.Linear, r.Sparse, r.Widening, r.Widened, r.Decoding, r.Decoded} {
		all = append(all, kernel.Spanning{Routine: routine, Panels: 1})
	}
	if r.Halves != nil {
		both := func(t *kernel.Tile) { // backwards, so that one which strays into the next shows
			r.Halves[1](t)
			r.Halves[0](t)
		}
		all = append(all, kernel.Spanning{Routine: both, Panels: 1})
	}
	return slices.DeleteFunc(all, func(s kernel.Spanning) bool { return s.Routine == nil })
}

// A tileCase is the arguments for the tallest and widest tile, and its exact result.
type tileCase struct {
	args       kernel.Tile
	out, exact view.Matrix
}

func newTileCase(set *kernel.Set, g *kernel.Gemm, depth int) *tileCase {
	const panels = 4
	tallest := len(g.Tiles) - 1
	random, cols := rand.New(rand.NewPCG(1, uint64(depth))), panels*g.Width
	small := func(dtype view.DType, height, width int) view.Matrix {
		m := view.New(dtype, height, width)
		for i := range height * width {
			m.Set(i/width, i%width, float32(random.IntN(17)-8))
		}
		return m
	}
	w, x, start := small(g.Type, cols, depth), small(view.Float32, tallest, depth), small(view.Float32, tallest, cols)
	for range 3 { // escapes, where the weights are compact
		w.Set(random.IntN(cols), random.IntN(depth), 1<<13)
	}
	o := operandFor(set, g, cols, depth)
	if depth%2 == 1 {
		o.makeLinear()
	}
	o = *packed(o, w)
	s := TakeScratch(0)
	defer s.Release()
	input := inputIn(new(mem.Buffer), g, tallest, depth)
	s.packInput(&o, input, x, 0)

	c := &tileCase{out: view.New(view.Float32, tallest, cols), exact: view.New(view.Float32, tallest, cols)}
	c.args = kernel.Tile{
		X: input.first, XStride: input.stride, Steps: CeilDiv(depth, g.Step), W: o.Data, PanelStride: o.PanelStride,
		Start: start.Ptr(0, 0), StartStride: start.RowBytes(), Out: c.out.Ptr(0, 0), OutStride: c.out.RowBytes(),
		Widened: mem.Start(mem.Aligned(4 * g.Width * o.paddedDepth())), Decoded: mem.Start(mem.Aligned(kernel.DecodedBytes)),
	}
	c.args.StreamStride, c.args.TurnStride = o.strides(&o.Packing)
	if o.SideStride > 0 {
		o.pointAtSide(&c.args, 0, 0)
		c.args.SideStride, c.args.Escapes = o.SideStride, mem.Start(o.Escapes)
	}
	for i := range tallest * cols {
		sum := start.At(i/cols, i%cols)
		for k := range depth {
			sum += x.At(i/cols, k) * w.At(i%cols, k)
		}
		c.exact.Set(i/cols, i%cols, sum)
	}
	return c
}

// isRight reports whether the routine computes just so many rows and columns.
func (c *tileCase) isRight(routine func(*kernel.Tile), height, cols int) bool {
	const untouched = 0.5
	floats := func(m view.Matrix) []float32 { return mem.Slice[float32](m.Ptr(0, 0), m.Rows()*m.Cols()) }
	got, want := floats(c.out), slices.Clone(floats(c.exact))
	for i := range got {
		got[i] = untouched
		if i/c.out.Cols() >= height || i%c.out.Cols() >= cols {
			want[i] = untouched
		}
	}
	routine(&c.args)
	return slices.Equal(want, got)
}

// The driver picks among the routines by size, so small layers would leave most of them untried.
func TestEveryRoutineAtEveryDepth(t *testing.T) {
	forEachKernel(func(set *kernel.Set, g *kernel.Gemm) {
		t.Run(fmt.Sprint(set.Name(), g.Packing), func(t *testing.T) {
			loop := 16 // values of k
			if set.Level == isa.AMX {
				loop = 32
			}
			step := 1
			if g.HasIntegers() {
				loop, step = arithmetic.Block, 7
			}
			for depth := 1; depth <= 3*loop+1; depth += step {
				c := newTileCase(set, g, depth)
				for height := len(g.Tiles) - 1; height >= 1; height-- {
					clear(mem.Slice[byte](c.args.Widened, 4*g.Width*depth))
					if g.Tiles[height].Widening == nil && g.Tiles[height].Widened != nil {
						g.Tiles[g.Rows].Widening(&c.args)
					}
					for i, r := range routinesOf(g.Tiles[height]) {
						require.True(t, c.isRight(r.Routine, height, r.Panels*g.Width), "routine %d, %d rows, depth %d", i, height, depth)
					}
				}
			}
		})
	})
}

func TestFewOutputsGetTheNarrowestPanelThatHoldsThem(t *testing.T) {
	if !slices.Contains(isa.Available(), isa.AVX512) {
		t.Skip("only AVX-512 has panels of several widths")
	}
	for outputs, want := range map[int]int{0: 16, 16: 16, 17: 32, 33: 48, 49: 64, 65: 64} {
		require.Equal(t, want, kernel.Float32(isa.AVX512).Choose(view.Float32, outputs, false).Width, "%d outputs", outputs)
	}
}

func FuzzCompress(f *testing.F) {
	f.Add([]byte("\x80\x3f\x00\x00\xc1\xff\x01\x80 any bits at all"), uint8(70), uint16(300))
	f.Fuzz(func(t *testing.T, content []byte, n uint8, k uint16) {
		w, got := view.New(view.BFloat16, 1+int(n), 1+int(k%600)), view.New(view.BFloat16, 1+int(n), 1+int(k%600))
		for piece := range slices.Chunk(w.Bytes(), max(1, len(content))) {
			copy(piece, content)
		}
		for _, set := range runnableSets() {
			if o, ok := NewOperand(set, view.BFloat16, w.Rows(), w.Cols(), 1, true); ok && o.HasEscapes() {
				compact, s := packed(o, w), TakeScratch(0)
				compact.Unpack(s, got, 0)
				s.Release()
				require.NoError(t, errors.Join(compact.Check(), compact.CheckEscapes()))
				require.True(t, bytes.Equal(w.Bytes(), got.Bytes()), set.Level)
			}
		}
	})
}
