package nibble

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/memory/mem"
)

func forEachKernel(t *testing.T, test func(*testing.T, *Kernels, *rand.Rand)) {
	all := Available(isa.Native())
	if len(all) == 0 {
		t.Skip("this CPU or build has no dot product of bytes")
	}
	for _, k := range all {
		t.Run(k.Name, func(t *testing.T) { test(t, k, rand.New(rand.NewPCG(1, 2))) })
	}
}

func normal(r *rand.Rand, count int, deviation float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(deviation * r.NormFloat64())
	}
	return values
}

// weightAt reads a panel as docs/kernels.md describes it.
func weightAt(panel []byte, output, k int) (weight, scale float64) {
	word := func(line int) uint32 {
		return binary.LittleEndian.Uint32(panel[k/Depth*BlockBytes+(line*Width+output)*4:])
	}
	scaleBits := word(8) >> (k % Depth / Group * 16) << 16
	scale = float64(math.Float32frombits(scaleBits))
	nibble := word(k%Depth/8) >> (k%4*8 + k%8/4*4) & 15
	return scale * (float64(nibble) - zero), scale
}

func TestRoundedWeightsAreNearTheExactOnes(t *testing.T) {
	forEachKernel(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		const blocks = 5
		weights := slices.Concat(normal(r, 3*Depth*Width, 0.02), normal(r, Depth*Width, 1e4), normal(r, Depth*Width, 0))
		guarded := slices.Repeat([]byte{0x5a}, blocks*BlockBytes+64)
		panel := guarded[:blocks*BlockBytes]
		k.RoundWeights(panel, BlockBytes, weights)
		assert.Equal(t, slices.Repeat([]byte{0x5a}, 64), guarded[len(panel):])
		var squaredError float64
		for i, exact := range weights {
			got, scale := weightAt(panel, i%Width, i/Width)
			require.InDelta(t, exact, got, 1.5*math.Abs(scale), "output %d, k %d", i%Width, i/Width)
			if i < 3*Depth*Width {
				squaredError += math.Pow((got-float64(exact))/0.02, 2) / (3 * Depth * Width)
			}
		}
		assert.Less(t, math.Sqrt(squaredError), 0.09, "which is what 16 even steps leave of a normal distribution")
	})
}

func roundInput(k *Kernels, dst []Input, x []float32) {
	k.RoundInput(new(Rounding), dst, x, slices.Repeat([]float32{1}, len(dst)*Depth))
}

func TestRoundedInputIsNearTheExactOne(t *testing.T) {
	test := func(t *testing.T, k *Kernels, r *rand.Rand) {
		x, gains := normal(r, Depth+Group+5, 3), normal(r, 2*Depth, 0.3)
		clear(x[:Group])
		rounded := make([]Input, 2)
		k.RoundInput(new(Rounding), rounded, x, gains)
		for at, exact := range slices.Concat(x, make([]float32, 2*Depth-len(x))) {
			in, group := &rounded[at/Depth], at%Depth/Group
			scale := in.Scales[group]
			assert.InDelta(t, exact*gains[at], scale*float32(in.Values[at%Depth]), 0.501*float64(scale), "k %d", at)
			assert.Less(t, scale, float32(0.1))
			in.Offsets[group] += zero * int32(in.Values[at%Depth])
		}
		assert.Zero(t, [...][2]int32{rounded[0].Offsets, rounded[1].Offsets})
	}
	test(t, &Kernels{roundInputs: roundInputs}, rand.New(rand.NewPCG(3, 4)))
	forEachKernel(t, test)
}

func TestTilesGiveTheProductOfTheRoundedValues(t *testing.T) {
	forEachKernel(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		for _, blocks := range []int{1, 2, 7} {
			for _, isExtreme := range []bool{false, true} { // where a sum of 16 bits would overflow first
				stride := blocks*BlockBytes + 128
				w, x := make([]byte, Streams*stride), normal(r, blocks*Depth, 1)
				for panel := range slices.Chunk(w, stride) {
					k.RoundWeights(panel[:blocks*BlockBytes], BlockBytes, normal(r, blocks*Depth*Width, 1))
					if isExtreme {
						copy(panel, slices.Repeat([]byte{0xff}, 8*4*Width))
						copy(x, slices.Repeat([]float32{-1}, Depth))
					}
				}
				in := make([]Input, blocks)
				roundInput(k, in, x)
				var out [2][Streams * Width]float32
				k.Multiply(&Tile{BlockStride: BlockBytes, W: mem.Start(w), StreamStride: stride, X: &in[0],
					Blocks: blocks, Out: &out[0][0]})
				for output, got := range out[0] {
					var want float64
					for at := range x {
						weight, _ := weightAt(w[output/Width*stride:], output%Width, at)
						block := in[at/Depth]
						want += weight * float64(block.Values[at%Depth]) * float64(block.Scales[at%Depth/Group])
					}
					require.InDelta(t, want, got, 1e-4, "%d blocks, output %d", blocks, output)
				}
				assert.Zero(t, out[1])
			}
		}
	})
}

func TestATallerTileGivesEachRowItsOwnSums(t *testing.T) {
	const blocks, outputs = 3, Streams * Width
	require.Equal(t, InputBytes, binary.Size(Input{}))
	forEachKernel(t, func(t *testing.T, k *Kernels, r *rand.Rand) {
		w, in := make([]byte, Streams*blocks*BlockBytes), make([]Input, MostRows*blocks)
		for panel := range slices.Chunk(w, blocks*BlockBytes) {
			k.RoundWeights(panel, BlockBytes, normal(r, blocks*Depth*Width, 1))
		}
		roundInput(k, in, normal(r, len(in)*Depth, 1))
		tile := Tile{W: mem.Start(w), StreamStride: blocks * BlockBytes, BlockStride: BlockBytes, Blocks: blocks}
		tile.XStride = blocks * InputBytes
		var want, got [MostRows * outputs]float32
		for rows := 1; rows <= k.Rows(); rows++ {
			tile.X, tile.Out = &in[(rows-1)*blocks], &want[(rows-1)*outputs]
			k.Multiply(&tile)
			tile.X, tile.Out = &in[0], &got[0]
			k.TileOf(rows)(&tile)
			require.Equal(t, want, got, "%d rows", rows)
		}
	})
}
