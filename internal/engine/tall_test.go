package engine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/threads/crew"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func TestTallTilesGiveTheBitsOfLowOnes(t *testing.T) {
	call, err := crew.Of(pool.Default()).Begin()
	require.NoError(t, err)
	defer call.End()
	hasTall := false
	forEachKernel(func(set *kernel.Set, g *kernel.Gemm) {
		if g.Tall == nil {
			return
		}
		hasTall = true
		for _, c := range []struct {
			rows, outputs, depth int
			isGated              bool
		}{
			{tuning.TallRows, tuning.TallOutputs, 64, false},
			{23, tuning.TallOutputs + 21, 2*tuning.TallDepth + 3, false},
			{tuning.BlockRows + 1, tuning.TallOutputs + 16, 17, false},
			{31, 2*tuning.TallOutputs + 10, 70, true},
		} {
			t.Run(fmt.Sprint(set.Name(), c), func(t *testing.T) {
				w := measure.Generate(tensor.DType(g.Type), c.outputs, c.depth, 1)
				tall := packed(operandFor(set, g, c.outputs, c.depth), view.Matrix(w))
				require.True(t, tall.takesTallTiles(c.rows))
				low, lowKernel := *tall, *g
				lowKernel.Tall = nil
				low.gemm, low.edge = &lowKernel, &lowKernel

				multiply := func(o *Operand) []byte {
					p := Product{X: view.Matrix(measure.Generate(tensor.Float32, c.rows, c.depth, 2)), Gated: c.isGated}
					p.Bias = tensor.Data[float32](measure.Generate(tensor.Float32, 1, o.Panels()*o.Width, 3))
					p.Y = view.New(view.Float32, c.rows, c.outputs)
					if c.isGated {
						p.Y = view.New(view.Float32, c.rows, c.outputs/2)
					}
					require.NoError(t, Multiply(call, &p, o))
					return p.Y.Bytes()
				}
				require.Equal(t, multiply(&low), multiply(tall))
			})
		}
	})
	if !hasTall {
		t.Skip("only NEON has tall tiles")
	}
}
