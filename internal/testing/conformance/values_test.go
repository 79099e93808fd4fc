package conformance

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

func everyBFloat16() tensor.Matrix {
	values := make([]tensor.BF16, 1<<16)
	for i := range values {
		values[i] = tensor.BF16(i)
	}
	return tensor.Of(1, len(values), values)
}

func TestTanhOfEveryBFloat16(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		x, y := everyBFloat16(), tensor.New(tensor.Float32, 1, 1<<16)
		require.NoError(t, nn.Tanh(y, x, nil))
		for i := range x.Cols() {
			want := math.Tanh(float64(x.At(0, i)))
			if !within(y.At(0, i), want, 5e-7*math.Abs(want)+1e-44, tensor.Float32) {
				require.Failf(t, "wrong result", "tanh(%v) is %v, not %v", x.At(0, i), y.At(0, i), want)
			}
		}
	})
}

func TestLogSoftmaxOfHardRows(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r := seeded(30)
		towering := matrix(tensor.Float32, 1, scaled(250_000, 5000), constant(-16.7))
		set(towering, 0, 0, 0)
		masked := matrix(tensor.Float32, 1, 100, func() float32 { return pick(r, -inf, 30*r.uniform()) })
		for _, x := range []tensor.Matrix{towering, masked, matrix(tensor.Float32, 1, 33, constant(-inf))} {
			want := rowsOf(x)[0]
			logSoftmax(want)
			require.NoError(t, nn.LogSoftmax(x, x, nil))
			for i, got := range floats(x) {
				if float64(got) != want[i] {
					require.InDelta(t, want[i], got, 1e-5*max(1, -want[i]))
				}
			}
		}
	})
}

func TestTopKIsTheStartOfAStableSort(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		for seed := range scaled(40, 12) {
			r := seeded(seed)
			rows, cols := 1+r.IntN(3), pick(r, 1+r.IntN(40), 2048+r.IntN(50))
			if seed == 0 {
				rows, cols = 1, scaled(250_000, 9000)
			}
			x, _ := placed(r, pick(r, dtypes...), rows, cols)
			fill(x, pick(r, r.uniform, r.integer, func() float32 { return pick(r, nan, inf, -inf, 0, r.uniform()) }))
			k := pick(r, 0, 1, min(cols, 50), cols)
			got := make([]int, rows*k)
			require.NoError(t, nn.TopK(got, x, k, nil))
			for i, row := range rowsOf(x) {
				order := make([]int, cols)
				for j := range order {
					order[j] = j
				}
				// Compare puts NaN first.
				slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(-row[a], -row[b]) })
				require.Equal(t, order[:k], got[i*k:][:k], "seed %d", seed)
			}
		}
	})
}

func TestLaterOperatorsAndEveryActivationGiveTheSameBitsOnEveryInstructionSet(t *testing.T) {
	golden, err := os.ReadFile(filepath.Join(testkit.Root(t), "testdata", "same-bits-nn-2.sha256"))
	require.NoError(t, err)
	forSubjectsThat(t, func(s subject) bool { return s.isInstructionSet() && s.sameBits() }, func(t *testing.T, _ subject) {
		r, hash := seeded(31), sha256.New()
		record := func(y tensor.Matrix, err error) {
			require.NoError(t, err)
			require.NoError(t, binary.Write(hash, binary.LittleEndian, bitsWithOneNaN(y)))
		}
		y := tensor.New(tensor.Float32, 1, 1<<16)
		record(y, nn.Tanh(y, everyBFloat16(), nil))
		for act := linear.None; act <= linear.SiLU; act++ {
			record(y, nn.Activate(y, everyBFloat16(), act, nil))
			if act == linear.GELU {
				require.Zero(t, math.Float32bits(y.At(0, 1<<15)), "GELU of −0")
			}
		}
		for _, cols := range []int{1, 7, 48, 100, 384, 2500} {
			for _, op := range laterOperators(r, 5, cols, nil) {
				x := matrix(tensor.Float32, 5, cols, func() float32 { return 8 * r.uniform() })
				record(x, op.call(x, x))
			}
		}
		for _, causal := range []bool{false, true} {
			q, a := r.uniformMatrix(30, 96), nn.Attention{Heads: 4, KVHeads: 2, Causal: causal, Window: 250, Bias: r.uniformMatrix(4, 41)}
			record(q, a.Forward(q, q, r.uniformMatrix(517, 48), r.uniformMatrix(517, 48)))
		}
		require.Equal(t, strings.TrimSpace(string(golden)), hex.EncodeToString(hash.Sum(nil)))
	})
}

func TestSigmoidAndLeakyReLUGiveTheSameBitsOnEveryInstructionSet(t *testing.T) {
	golden, err := os.ReadFile(filepath.Join(testkit.Root(t), "testdata", "same-bits-nn-4.sha256"))
	require.NoError(t, err)
	promisesBits := func(s subject) bool { return s.isInstructionSet() && s.sameBits() }
	forSubjectsThat(t, promisesBits, func(t *testing.T, _ subject) {
		hash, y := sha256.New(), tensor.New(tensor.Float32, 1, 1<<16)
		for _, act := range []linear.Activation{linear.Sigmoid, linear.LeakyReLU} {
			require.NoError(t, nn.Activate(y, everyBFloat16(), act, nil))
			require.NoError(t, binary.Write(hash, binary.LittleEndian, bitsWithOneNaN(y)))
		}
		require.Equal(t, strings.TrimSpace(string(golden)), hex.EncodeToString(hash.Sum(nil)))
	})
}

// bitsWithOneNaN gives every NaN the same bits, since which one comes out may differ.
func bitsWithOneNaN(y tensor.Matrix) []uint32 {
	bits := bitsOf(y)
	for i, value := range floats(y) {
		if value != value {
			bits[i] = 1
		}
	}
	return bits
}
