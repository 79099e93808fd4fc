package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i + 1
	}
	return values
}

func around(edge int) []int { return []int{edge - 1, edge, edge + 1} }

// checkExact runs one layer of small integers at each M.
func (s subject) checkExact(t *testing.T, dtype tensor.DType, n, k int, ms []int, opts linear.Options) {
	t.Helper()
	r := seeded(n*10007 + k)
	w, bias := matrix(dtype, n, k, r.integer), vector(n, r.integer)
	layer, proof := s.newLayer(t, w, bias, opts), project(w, bias)
	for _, m := range ms {
		x, y := matrix(tensor.Float32, m, k, r.integer), matrix(tensor.Float32, m, n, constant(nan))
		require.NoError(t, layer.Forward(y, x))
		require.Equal(t, -1, proof.wrongRow(y, x, false), "M=%d N=%d K=%d %v", m, n, k, dtype)
	}
	require.NoError(t, layer.Close())
}

func TestEveryTileEdge(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, dtype := range dtypes {
			for _, n := range append(upTo(scaled(130, 17)), 63, 65, 129, 192, 255, 256, 257, 321) {
				s.checkExact(t, dtype, n, 7, upTo(scaled(13, 7)), linear.Options{})
			}
			for _, k := range append(upTo(scaled(35, 9)), 255, 256, 257, 513) {
				s.checkExact(t, dtype, 257, k, upTo(scaled(13, 7)), linear.Options{})
			}
		}
	})
}

// Long rows are cut into blocks of k, and tall batches into blocks of rows.
func TestEveryBlockEdge(t *testing.T) {
	const stretch, stream = tuning.StretchDepth, tuning.StreamDepth
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, dtype := range dtypes {
			for _, k := range scaled(slices.Concat(around(stretch), around(2*stretch), around(stream), []int{2*stream + 3, 33001}), []int{2*stretch + 1, stream + 1}) {
				s.checkExact(t, dtype, 67, k, scaled([]int{1, 2, 3, 6, 7, 33, 70}, []int{1, 3, 13}), linear.Options{})
			}
			s.checkExact(t, dtype, 130, scaled(1100, 300), scaled([]int{10, 11, 20, 21, 42, 43, 49}, []int{10, 43}), linear.Options{})
			s.checkExact(t, dtype, 35, scaled(2100, 30), append(around(tuning.BlockRows), 2*tuning.BlockRows+1, 1100), linear.Options{})
			s.checkExact(t, dtype, scaled(40000, 5000), 3, []int{1, 7, 40}, linear.Options{})
		}
	})
}

// A layer that is too large for the caches gives a few rows to other routines.
func TestFewRowsOnALargeLayer(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, dtype := range dtypes[:scaled(len(dtypes), 2)] {
			s.checkExact(t, dtype, 500, 4321, upTo(6), linear.Options{})
		}
	})
}

func TestEveryBatchSizeOnSeveralThreads(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		threads := testkit.Pool(t, pool.Options{Threads: 3})
		s.checkExact(t, tensor.Float32, scaled(1023, 127), scaled(491, 59), upTo(130), linear.Options{Pool: threads})
	})
}

// M goes up and down on one layer, as it does in a server.
func TestModelShapes(t *testing.T) {
	shapes := [][2]int{{256, 128}, {4096, 4096}, {16384, 4096}, {1023, 491}, {1001, 15}}
	if testing.Short() || testkit.Race {
		shapes = [][2]int{{256, 128}, {64, 4096}, {4096, 32}, {255, 491}, {1001, 15}}
	}
	for _, shape := range shapes {
		n, k := shape[0], shape[1]
		r := seeded(n)
		w, bias := matrix(tensor.Float32, n, k, r.integer), vector(n, r.integer)
		wide, proof := matrix(tensor.Float32, 128, 2*k, r.integer), project(w, bias)
		t.Run(fmt.Sprintf("%dx%d", n, k), func(t *testing.T) {
			forSubjectsThat(t, func(s subject) bool { return !s.isInt16() || s.isPlain() }, func(t *testing.T, s subject) {
				biased, plain := s.newLayer(t, w, bias, linear.Options{}), s.newLayer(t, w, nil, linear.Options{})
				for step, m := range []int{16, 1, 32, 128, 64, 1, 17, 1, 31, 17} {
					strided := wide.Slice(0, m, 0, k)
					xs := []tensor.Matrix{strided, strided.Convert(tensor.Float32)}
					for i, layer := range []*linear.Layer{biased, biased, plain, biased} {
						x, y, skipBias := xs[(step+i)%2], matrix(tensor.Float32, m, n, constant(nan)), i == 3
						require.NoError(t, layer.ForwardWith(y, x, linear.Call{SkipBias: skipBias}))
						require.Equal(t, -1, proof.wrongRow(y, x, skipBias || layer == plain), "M=%d, call %d", m, i)
					}
				}
			})
		})
	}
}

func TestEmptyShapes(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(2)
		for _, dtype := range dtypes {
			for _, shape := range [][3]int{{0, 5, 7}, {3, 0, 7}, {3, 70, 0}, {1, 5, 0}, {0, 0, 0}, {9, 0, 0}} {
				m, n, k := shape[0], shape[1], shape[2]
				for _, bias := range [][]float32{nil, vector(n, r.integer)} {
					p := problem{w: tensor.New(dtype, n, k), x: tensor.New(dtype, m, k), bias: bias, exact: true}
					p.activation = pick(r, linear.None, linear.ReLU)
					layer := s.newLayer(t, p.w, bias, linear.Options{Activation: p.activation})
					s.check(t, layer, matrix(dtype, m, n, constant(nan)), p)
					p.call.Accumulate = true
					s.check(t, layer, matrix(dtype, m, n, r.integer), p)
				}
			}
		}
	})
}
