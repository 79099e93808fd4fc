package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
)

// shapeOf returns plain weights without memory, which is enough for planning.
func shapeOf(set *kernel.Set, dtype view.DType, n, k int) *Operand {
	o, _ := NewOperand(set, dtype, n, k, 1, false)
	return &o
}

func TestPackedSizeStaysWithinItsPromise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, set := range kernel.Sets() {
		for range 20000 {
			n, k := 1+random.IntN(1<<random.IntN(12)), 1+random.IntN(1<<random.IntN(14))
			if random.IntN(2) == 0 {
				n, k = roundUp(n, 64), roundUp(k, 64)
			}
			o := shapeOf(set, view.DType(random.IntN(3)), n, k)
			size := o.Type.Size()
			require.NoError(t, o.Check())
			require.True(t, o.Bytes() >= n*k*size && float64(o.Bytes()) <= 1.05*float64(roundUp(n, 64)*roundUp(k, 64)*size),
				"%v, %d×%d %v: %d bytes", set.Level, n, k, o.Type, o.Bytes())
		}
	}
}
