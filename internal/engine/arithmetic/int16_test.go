package arithmetic

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas/gonum"
)

func TestTheFMARoundsOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	cases := [][3]float32{{1 + 0x1p-12, 1 + 0x1p-12, 0x1p-80}, {1 + 0x1p-12, 1 + 0x1p-12, -0x1p-80}} // ties in float64
	for range 1000 {
		cases = append(cases, [3]float32{r.Float32(), -r.Float32(), r.Float32() / float32(1+r.IntN(1<<20))})
	}
	for _, c := range cases {
		exact := func(i int) *big.Float { return big.NewFloat(float64(c[i])).SetPrec(300) }
		sum := exact(0)
		want, _ := sum.Add(sum.Mul(sum, exact(1)), exact(2)).Float32()
		require.Equal(t, math.Float32bits(want), math.Float32bits(fma(c[0], c[1], c[2])), c)
	}
}

func hardRow(r *rand.Rand, length int) []float32 {
	row, size, spread := make([]float32, length), math.Pow(2, 30*r.NormFloat64()/3), float64(r.IntN(3)*r.IntN(3))
	for k := range row {
		row[k] = float32(math.Copysign(size*math.Pow(2, spread*r.NormFloat64()), r.NormFloat64()))
		if length%2 == 0 {
			row[k] = math.Float32frombits(math.Float32bits(row[k]) &^ math.MaxUint16)
		}
	}
	return row
}

func TestARoundedBlockIsShortEnoughForItsSumAndWithinTheBound(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 3000 {
		length := 1 + r.IntN(Block)
		x, w, ones := hardRow(r, length), hardRow(r, length), slices.Repeat([]float32{1}, length)
		roundedX, squares := RoundRow(x, ones), 0.0
		for _, integer := range roundedX.Integers {
			require.LessOrEqual(t, max(integer, -integer), int16(LargestInteger))
			squares += float64(integer) * float64(integer)
		}
		require.Less(t, squares, float64(math.MaxInt32))

		exact, _ := Reference(x, w)
		lengths := float64(gonum.Implementation{}.Snrm2(length, x, 1)) * float64(gonum.Implementation{}.Snrm2(length, w,
			1))
		require.InDelta(t, exact, Dot(roundedX, RoundRow(w, ones), 0), Int16Error*lengths)
	}
}

func TestGainsMoveOnlyColumnsThatAreFarFromTheMedian(t *testing.T) {
	require.Equal(t, []float32{0x1p-23, 0x1p-12, 0x1p-4, 0x1p-3, 0x1p-3, 0x1p-3, 0x1p-3, 0x1p-3, 1},
		GainsOf([]float32{0, 0.001, 0.3, 0.6, 1, -1, 1, 15, 100}, 9))
}
