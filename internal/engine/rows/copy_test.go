package rows

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

func TestConversionsMatchTheirGoTwins(t *testing.T) {
	const n = 1<<16 + 5
	random := rand.New(rand.NewPCG(1, 1))
	for from := view.Float32; from <= view.Float16; from++ {
		src := view.New(from, 1, n)
		for i := range n {
			if from == view.Float32 { // every high half, with low halves around the ties
				low := []uint32{0, 0x8000, 0x7fff, 0x8001, 0x1000, 0x3000, random.Uint32() >> 16}[random.IntN(7)]
				*mem.At[uint32](src.Ptr(0, i)) = uint32(i)<<16 | low
			} else {
				*mem.At[uint16](src.Ptr(0, i)) = uint16(i)
			}
		}
		for to := view.Float32; to <= view.Float16; to++ {
			want := src
			if to != from {
				want = view.New(to, 1, n)
				convertElements(&want, &src)
			}
			for _, level := range isa.Available() {
				got := view.New(to, 1, n)
				For(level).Copy(new(Workspace), got, src)
				require.True(t, bytes.Equal(want.Bytes(), got.Bytes()), "%v to %v on %s", from, to, level)
			}
		}
	}
}

func TestCopyBetweenAnyOrientations(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		rows, cols := 1+random.IntN(90), 1+random.IntN(150)
		either := func() view.Matrix {
			if random.IntN(2) == 0 {
				return view.New(view.DType(random.IntN(3)), cols, rows).T()
			}
			return view.New(view.DType(random.IntN(3)), rows, cols)
		}
		src, dst := either(), either()
		for i := range rows * cols {
			src.Set(i/cols, i%cols, float32(i%251))
		}
		For(isa.Available()[random.IntN(len(isa.Available()))]).Copy(new(Workspace), dst, src)
		for i := range rows * cols {
			if dst.At(i/cols, i%cols) != float32(i%251) {
				require.Failf(t, "wrong value", "element %d of %d×%d", i, rows, cols)
			}
		}
	}
}
