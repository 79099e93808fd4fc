package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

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
			for _, isa := range Available() {
				got := view.New(to, 1, n)
				isa.Copy(NewWorkspace(), got, src)
				require.True(t, bytes.Equal(want.Bytes(), got.Bytes()), "%v to %v on %s", from, to, isa.Name)
			}
		}
	}
}

func TestSelected(t *testing.T) {
	selectWith := func(value string) (*ISA, error) {
		t.Setenv(Variable, value)
		return Selected()
	}
	for value, want := range map[string]*ISA{"": Native(), " Portable ": portable, Native().Name: Native()} {
		got, err := selectWith(value)
		require.NoError(t, err)
		require.Same(t, want, got)
	}
	_, err := selectWith("sse9")
	require.ErrorContains(t, err, "not one of portable, avx2")

	foreign := "neon"
	if Native().Name[0] == 'n' {
		foreign = "avx2"
	}
	_, err = selectWith(foreign)
	require.ErrorContains(t, err, "have only portable")
}
