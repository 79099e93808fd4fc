package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// Small integers make every sum exact, so a backend that promises no bits can be held to them too.
func TestAGatedCallHasTheBitsOfALayerAndAGate(t *testing.T) {
	shapes := [][3]int{{1, 1, 5}, {1, 64, 33}, {3, 17, 70}, {7, 100, 64}, {13, 192, 130}, {2, 700, 40}, {40, 2100, 24}}
	if !testing.Short() {
		shapes = append(shapes, [3]int{300, 530, 1100}, [3]int{8, 1480, 2048}, [3]int{1, 70000, 16})
	}
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(11)
		pools := []*pool.Pool{testkit.Pool(t, pool.Options{Threads: 1}), testkit.Pool(t, pool.Options{Threads: 9})}
		for i, shape := range shapes {
			m, half, k := shape[0], shape[1], shape[2]
			w, bias := matrix(dtypes[i%3], 2*half, k, r.integer), vector(2*half, r.integer)
			x := matrix(pick(r, dtypes...), m, k, r.integer)
			act := linear.Activation((i + 4) % 5)
			call := linear.Call{SkipBias: i%4 == 3}
			halves := tensor.New(tensor.Float32, m, 2*half)
			require.NoError(t, s.newLayer(t, w, bias, linear.Options{}).ForwardWith(halves, x, call))
			gate, up := halves.Slice(0, m, 0, half), halves.Slice(0, m, half, 2*half)

			layer := s.newLayer(t, w, bias, linear.Options{Activation: act})
			call.Gated = true
			for j, dtype := range dtypes {
				call.Pool = pools[(i+j)%2]
				want, got := matrix(dtype, m, half+2, constant(7)), matrix(dtype, m, half+2, constant(7))
				require.NoError(t, nn.Gate(want.Slice(0, m, 1, half+1), gate, up, act, nil))
				require.NoError(t, layer.ForwardWith(got.Slice(0, m, 1, half+1), x, call))
				require.Equal(t, bitsOf(want), bitsOf(got), "%v into %v", shape, dtype)
			}
		}
	})
}

func TestAGatedCallIsCheckedAndAllocatesNothing(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r, gated := seeded(12), linear.Call{Gated: true}
		even := s.newLayer(t, matrix(tensor.BFloat16, 64, 32, r.integer), nil, linear.Options{})
		odd := s.newLayer(t, matrix(tensor.BFloat16, 65, 32, r.integer), nil, linear.Options{})
		x, y := matrix(tensor.Float32, 2, 32, r.integer), tensor.New(tensor.Float32, 2, 32)
		require.ErrorIs(t, odd.ForwardWith(y, x, gated), linear.ErrShape)
		require.ErrorIs(t, even.ForwardWith(tensor.New(tensor.Float32, 2, 64), x, gated), linear.ErrShape)
		require.ErrorIs(t, even.ForwardWith(x, x, gated), linear.ErrOverlap)
		require.ErrorIs(t, even.ForwardWith(y, x, linear.Call{Gated: true, Accumulate: true}), linear.ErrUnsupported)
		require.Equal(t, make([]float32, 64), floats(y))
		if s.backend == linear.Fallback {
			testkit.RequireNoAllocation(t, func() error { return even.ForwardWith(y, x, gated) })
		}
	})
}

func TestXOfTheLayersInputTypeGivesTheSameBits(t *testing.T) {
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		r := seeded(13)
		layer := s.newLayer(t, matrix(tensor.BFloat16, 70, 90, r.uniform), nil, linear.Options{})
		require.Equal(t, s.isBF16(), layer.Info().Input == tensor.BFloat16)
		x := matrix(tensor.Float32, 9, 90, r.uniform)
		want, got := tensor.New(tensor.Float32, 9, 70), tensor.New(tensor.Float32, 9, 70)
		require.NoError(t, layer.Forward(want, x))
		require.NoError(t, layer.Forward(got, x.Convert(layer.Info().Input)))
		require.Equal(t, bitsOf(want), bitsOf(got))
	})
}

func TestAddRMSNormHasTheBitsOfItsTwoSteps(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r := seeded(14)
		for i, shape := range [][2]int{{1, 1}, {3, 17}, {200, 64}, {5, 2048}, {2, 4100}, {130, 576}} {
			rows, cols := shape[0], shape[1]
			x, branch := matrix(dtypes[i/4], rows, cols, r.uniform), matrix(dtypes[i%3], rows, cols, r.uniform)
			gain := vector(cols, r.uniform)
			sum, want := x.Convert(x.DType()), tensor.New(branch.DType(), rows, cols)
			require.NoError(t, nn.Add(sum, sum, branch, nil))
			require.NoError(t, nn.RMSNorm(want, sum, gain, 1e-6, nil))
			got := []tensor.Matrix{branch, tensor.New(branch.DType(), rows, cols)}[i%2]
			require.NoError(t, nn.AddRMSNorm(got, x, branch, gain, 1e-6, nil))
			require.Equal(t, bitsOf(sum), bitsOf(x), fmt.Sprint(shape))
			require.Equal(t, bitsOf(want), bitsOf(got), fmt.Sprint(shape))
		}
		x, y := matrix(tensor.Float32, 2, 4, constant(1)), tensor.New(tensor.Float32, 2, 4)
		require.ErrorIs(t, nn.AddRMSNorm(y, x, x, nil, 0, nil), linear.ErrOverlap)
		require.ErrorIs(t, nn.AddRMSNorm(y, x, y, nil, float32(math.NaN()), nil), linear.ErrShape)
		require.Equal(t, floats(matrix(tensor.Float32, 2, 4, constant(1))), floats(x))
	})
}
