package view

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/memory/mem"
)

func TestOverlapIsExact(t *testing.T) {
	random, memory := rand.New(rand.NewPCG(1, 1)), make([]byte, 2048)
	draw := func() (Matrix, map[uintptr]int) {
		dtype := DType(random.IntN(2))
		m := Over(dtype, random.IntN(5), random.IntN(5), random.IntN(14), random.IntN(14), mem.Start(memory[2*random.IntN(60):]), 400)
		uses := map[uintptr]int{}
		for i := range m.rows * m.cols * dtype.Size() {
			element := i / dtype.Size()
			uses[m.Ptr(element/m.cols, element%m.cols).Addr()+uintptr(i%dtype.Size())]++
		}
		return m, uses
	}
	for range 20000 {
		a, usesA := draw()
		b, usesB := draw()
		repeats, overlaps := false, false
		for address, n := range usesA {
			repeats, overlaps = repeats || n > 1, overlaps || usesB[address] > 0
		}
		require.Equal(t, repeats, a.RepeatsElements(), "%+v", a)
		require.Equal(t, overlaps, Overlaps(&a, &b), "%+v %+v", a, b)
	}
}

// Between two neighbours, the midpoint goes to the even one, and anything else to the nearer.
func TestEveryHalfValueAndMidpoint(t *testing.T) {
	for _, c := range []struct {
		widen    func(uint16) float32
		narrow   func(float32) uint16
		infinity uint16
	}{{WidenBF16, NarrowBF16, 0x7f80}, {WidenF16, NarrowF16, 0x7c00}} {
		for bits := range c.infinity - 1 {
			low, high := c.widen(bits), c.widen(bits+1)
			middle := low + (high-low)/2
			got := [5]uint16{
				c.narrow(low), c.narrow(-low), c.narrow(math.Nextafter32(middle, low)), c.narrow(middle), c.narrow(math.Nextafter32(middle, high)),
			}
			require.Equal(t, [5]uint16{bits, bits | 0x8000, bits, bits + bits&1, bits + 1}, got)
		}
		require.True(t, math.IsInf(float64(c.widen(c.infinity)), 1))
		for _, nan := range []uint32{0x7f800001, 0x7fffffff, 0xffc00000} {
			require.True(t, math.IsNaN(float64(c.widen(c.narrow(math.Float32frombits(nan))))))
		}
	}
	require.Equal(t, [3]float32{1, 0x1p-24, 65504}, [3]float32{WidenF16(0x3c00), WidenF16(1), WidenF16(0x7bff)})
}
