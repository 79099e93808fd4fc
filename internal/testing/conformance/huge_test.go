//go:build amd64 || arm64

package conformance

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// hankel returns a large matrix in little memory: its rows are windows on one vector.
func hankel(r source, rows, cols int) tensor.Matrix {
	return restride(matrix(tensor.BFloat16, 1, rows+cols, r.integer), 0, rows, cols, 1, 1)
}

func TestMoreThan2To31Elements(t *testing.T) {
	if testing.Short() || testkit.Race || os.Getenv("CI") == "" {
		t.Skip("this takes 5 GB of memory, so it runs only where CI is set, and without -short or -race")
	}
	if testkit.AvailableBytes(t) < 12<<30 {
		t.Skip("this takes 5 GB of memory, and too little is available")
	}
	const side = 46400 // squared, just over 2³¹
	forSubjectsThat(t, subject.isPlain, func(t *testing.T, s subject) {
		if s.isa != isa.Native().String() && s.backend == linear.Fallback {
			t.Skip("all kernels share the driver, which does the addressing, so only the fastest runs this")
		}
		defer debug.FreeOSMemory()
		r := seeded(13)
		checkCorners := func(y, x, w tensor.Matrix) {
			for _, i := range []int{0, y.Rows() - 1} {
				for _, j := range []int{0, y.Cols() / 2, y.Cols() - 1} {
					var want float32
					for k := range x.Cols() {
						want += x.At(i, k) * w.At(j, k)
					}
					require.Equal(t, want, y.At(i, j))
				}
			}
		}

		w, x, y := hankel(r, side, side), hankel(r, 1, side), tensor.New(tensor.Float32, 1, side)
		layer, err := linear.New(w, nil, s.options(linear.Options{}))
		if s.backend == linear.OneDNN {
			require.ErrorIs(t, err, linear.ErrUnsupported)
			require.ErrorContains(t, err, "4 GiB")
		} else {
			require.NoError(t, err)
			require.NoError(t, layer.Forward(y, x))
			require.NoError(t, layer.Close())
			checkCorners(y, x, w)
		}

		w, x, y = hankel(r, side, 2), hankel(r, side, 2), tensor.New(tensor.BFloat16, side, side)
		require.NoError(t, s.newLayer(t, w, nil, linear.Options{}).Forward(y, x))
		checkCorners(y, x, w)
	})
}
