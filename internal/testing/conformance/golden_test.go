package conformance

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

func TestResultsMatchPyTorch(t *testing.T) {
	golden, err := weights.Open(filepath.Join(testkit.Root(t), "testdata", "golden.safetensors"))
	require.NoError(t, err)
	defer func() { require.NoError(t, golden.Close()) }()

	forSubjectsThat(t, func(s subject) bool { return !s.isInt16() }, func(t *testing.T, s subject) {
		read := func(name string) tensor.Matrix {
			m, err := golden.Matrix(name)
			require.NoError(t, err)
			return m
		}
		names := []string{"bf16", "range", "f32", "f16"}
		if s.isBF16() {
			names = names[:2] // it would round the others
		}
		for _, name := range names {
			bias, err := golden.Vector(name + ".bias")
			require.NoError(t, err)
			for a := linear.None; a <= linear.LeakyReLU; a++ {
				want := read(name + "." + a.String())
				y := tensor.New(tensor.Float32, want.Rows(), want.Cols())
				require.NoError(t, s.newLayer(t, read(name+".weight"), bias, linear.Options{Activation: a}).Forward(y, read(name+".x")))
				for i, v := range floats(want) {
					require.InDelta(t, v, tensor.Data[float32](y)[i], 2e-6*max(1, math.Abs(float64(v))), "%s, %v, element %d", name, a, i)
				}
			}
		}
	})
}
