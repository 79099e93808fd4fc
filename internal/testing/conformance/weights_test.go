package conformance

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// hostileWeights returns matrices of bfloat16 that a table of exponents suits badly.
func hostileWeights() map[string]tensor.Matrix {
	const n, k = 130, 531
	r, made := seeded(16), map[string]tensor.Matrix{}
	gaussian := func() float32 { return float32(r.NormFloat64() * 0.02) }
	for name, value := range map[string]func(i, j int) float32{
		"an outlier in every step": func(i, j int) float32 { return gaussian() * map[bool]float32{true: 1e9, false: 1}[i%16 == j%16] },
		"rows of 1e-21":            func(i, _ int) float32 { return gaussian() * map[bool]float32{true: 5e-20, false: 1}[i%5 == 0] },
		"half zeros":               func(int, int) float32 { return gaussian() * float32(r.IntN(2)) },
		"heavy tails":              func(int, int) float32 { return gaussian() / gaussian() / gaussian() },
	} {
		made[name] = tensor.New(tensor.BFloat16, n, k)
		for at := range n * k {
			set(made[name], at/k, at%k, value(at/k, at%k))
		}
	}
	patterns := make([]tensor.BF16, 1<<16)
	for i := range patterns {
		patterns[i] = tensor.BF16(i)
	}
	made["every pattern"] = tensor.Of(256, 256, patterns)
	made["every pattern, transposed"] = tensor.Of(256, 256, patterns).T()
	return made
}

func requireRows(t *testing.T, layer *linear.Layer, want tensor.Matrix) {
	t.Helper()
	row, all := make([]float32, want.Cols()), floats(want)
	for i := range want.Rows() {
		require.NoError(t, layer.Row(row, i))
		for k, got := range row {
			if expected := all[i*len(row)+k]; math.Float32bits(got) != math.Float32bits(expected) {
				require.Failf(t, "wrong weight", "(%d, %d) is %v, not %v", i, k, got, expected)
			}
		}
	}
}

func TestHostileWeightsSurviveCompaction(t *testing.T) {
	forSubjectsThat(t, func(s subject) bool { return s.compact && !s.isInt16() }, func(t *testing.T, s subject) {
		r := seeded(17)
		for name, w := range hostileWeights() {
			plain := s.newLayer(t, w, nil, linear.Options{PlainPacking: true})
			require.False(t, plain.Info().Compact)
			compact := s.newLayer(t, w, nil, linear.Options{})
			requireRows(t, compact, w)
			if !s.isBF16() { // rounding would make a NaN quiet
				requireRows(t, s.newLayer(t, w.Convert(tensor.Float32), nil, linear.Options{}), w)
			}
			for _, m := range []int{1, 2, 3, 4, 5, 6, 7, 13, 43} {
				x := matrix(tensor.Float32, m, w.Cols(), r.uniform)
				want, got := tensor.New(tensor.Float32, m, w.Rows()), tensor.New(tensor.Float32, m, w.Rows())
				require.NoError(t, errors.Join(plain.Forward(want, x), compact.Forward(got, x)))
				require.Equal(t, bitsOf(want), bitsOf(got), "%s, M=%d", name, m)
			}
		}
	})
}

func TestRowReturnsEachWeight(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(18)
		for _, dtype := range dtypes {
			for _, shape := range [][2]int{{1, 1}, {70, 301}, {145, 16}, {3, 4500}} {
				w := matrix(dtype, shape[0], shape[1], r.uniform)
				if s.isBF16() {
					w = w.Convert(tensor.BFloat16).Convert(dtype)
				}
				layer := s.newLayer(t, w, nil, linear.Options{})
				if s.isInt16() {
					w = definedWeights(w)
				}
				requireRows(t, layer, w)
				all := tensor.New(tensor.Float32, w.Rows(), w.Cols())
				require.NoError(t, layer.ReadRows(all, 0))
				require.Equal(t, bitsOf(w), bitsOf(all))
				require.ErrorIs(t, layer.Row(make([]float32, w.Cols()), w.Rows()), linear.ErrShape)
				require.ErrorIs(t, layer.Row(make([]float32, w.Cols()+1), 0), linear.ErrShape)
			}
		}
	})
}

// unread hides that a matrix is in memory.
type unread struct{ tensor.Matrix }

func TestLayerFromSeveralSources(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(19)
		for _, last := range dtypes {
			w, bias := matrix(tensor.BFloat16, 300, 45, r.integer), vector(300, r.integer)
			layer, err := linear.NewFrom([]tensor.Source{
				w.Slice(0, 70, 0, 45), w.Slice(70, 70, 0, 45), unread{w.Slice(70, 75, 0, 45)}, w.Slice(75, 300, 0, 45).Convert(last),
			}, bias, s.options(linear.Options{}))
			require.NoError(t, err)
			requireRows(t, layer, w)
			s.check(t, layer, tensor.New(tensor.Float32, 9, 300), problem{w: w, bias: bias, x: matrix(tensor.Float32, 9, 45, r.integer), exact: true})
			require.NoError(t, layer.Close())
		}
	})
}
