package linear_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// mappedLayer returns a layer on a file's pages, and its twin in memory. Where it can be, it is compact.
func mappedLayer(t testing.TB, out, in int) (mapped, own *linear.Layer, path string) {
	random, values := rand.New(rand.NewPCG(1, 1)), make([]float32, out*in)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	opts := &linear.Options{Backend: linear.Fallback, Cold: true}
	own, err := linear.New(tensor.Of(out, in, values).Convert(tensor.BFloat16), values[:out], opts)
	require.NoError(t, err)
	path = filepath.Join(t.TempDir(), "layers.packed")
	require.NoError(t, linear.Save(path, map[string]*linear.Layer{"a": own}, nil))
	file, err := linear.Open(path)
	require.NoError(t, err)
	defer file.Close()
	mapped, err = file.Layer("a", opts)
	require.NoError(t, err)
	require.True(t, mapped.Info().Mapped)
	t.Cleanup(func() { assert.NoError(t, errors.Join(mapped.Close(), own.Close())) })
	return mapped, own, path
}

func TestAMappedLayerWhoseFileChangesGivesNoOtherResult(t *testing.T) {
	const out, in = 256, 512
	for _, change := range testkit.FileChanges {
		for _, rows := range []int{1, 8} {
			t.Run(fmt.Sprint(change.Name, ", ", rows), func(t *testing.T) {
				layer, _, path := mappedLayer(t, out, in)
				x := tensor.Of(rows, in, slices.Repeat([]float32{1, -2}, rows*in/2))
				change.During(t, path, func() ([]float32, error) {
					y := make([]float32, rows*out+in)
					err := layer.Forward(tensor.Of(rows, out, y[in:]), x)
					return y, cmp.Or(err, layer.Row(y[:in], out-1))
				})
				_, err := os.Stat(path)
				isIntact := err != nil || layer.Row(make([]float32, in), 0) == nil
				saved := linear.Save(path+".copy", map[string]*linear.Layer{"a": layer}, nil)
				assert.Equal(t, isIntact, saved == nil, saved)
			})
		}
	}
}

// BenchmarkFileCheck gives what a mapped layer pays in each call for looking at its file.
func BenchmarkFileCheck(b *testing.B) {
	mapped, own, _ := mappedLayer(b, 16, 16)
	x, y := tensor.New(tensor.Float32, 1, 16), tensor.New(tensor.Float32, 1, 16)
	for name, layer := range map[string]*linear.Layer{"mapped": mapped, "in-memory": own} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := layer.Forward(y, x); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
