package fallback

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
)

func TestPackedSizeStaysWithinItsPromise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	padded := func(n int) int { return 64 * ceilDiv(n, 64) }
	for _, isa := range kernel.Available() {
		for range 20000 {
			n, k := 1+random.IntN(1<<random.IntN(12)), 1+random.IntN(1<<random.IntN(14))
			if random.IntN(2) == 0 {
				n, k = padded(n), padded(k)
			}
			l := newLayer(isa.Gemm(view.DType(random.IntN(3)), n, random.IntN(2) == 0), n, k)
			size := l.gemm.Weights.Size()
			require.True(t, l.bytes() >= n*k*size && float64(l.bytes()) <= 1.05*float64(padded(n)*padded(k)*size),
				"%s, %d×%d %v: %d bytes", isa.Name, n, k, l.gemm.Weights, l.bytes())
		}
	}
}
