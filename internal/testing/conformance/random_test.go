package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// placed returns a matrix in one of the layouts that a caller may have, and the
// memory around and between its elements, which is NaN.
func placed(r source, dtype tensor.DType, rows, cols int) (m, whole tensor.Matrix) {
	rowStride, colStride := cols, 1
	switch r.IntN(6) {
	case 0: // a column block
		rowStride = cols + 1 + r.IntN(cols+1)
	case 1: // transposed
		rowStride, colStride = 1, rows+r.IntN(3)
	case 2: // with gaps both ways
		rowStride, colStride = 3*cols+1, 3
	}
	offset := r.IntN(5)
	whole = matrix(dtype, 1, offset+rows*rowStride+cols*colStride+70, constant(nan))
	return restride(whole, offset, rows, cols, rowStride, colStride), whole
}

// restride views the memory of a contiguous matrix in another way.
func restride(m tensor.Matrix, offset, rows, cols, rowStride, colStride int) tensor.Matrix {
	switch m.DType() {
	case tensor.BFloat16:
		return tensor.Strided(rows, cols, rowStride, colStride, tensor.Data[tensor.BF16](m)[offset:])
	case tensor.Float16:
		return tensor.Strided(rows, cols, rowStride, colStride, tensor.Data[tensor.F16](m)[offset:])
	default:
		return tensor.Strided(rows, cols, rowStride, colStride, tensor.Data[float32](m)[offset:])
	}
}

func TestRandomCalls(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		pools := []*pool.Pool{nil, testkit.Pool(t, pool.Options{Threads: 1}), testkit.Pool(t, pool.Options{Threads: 5})}
		for seed := range scaled(250, 40) {
			r := seeded(seed)
			n, k := 1+r.IntN(pick(r, 20, 150, 300)), 1+r.IntN(pick(r, 20, 150, 300))
			if seed%10 == 0 {
				n, k = 1+r.IntN(scaled(100, 20)), 2000+r.IntN(3000)
			}
			p := problem{exact: r.IntN(3) == 0, activation: linear.Activation(r.IntN(activations+3) % activations)}
			value := r.uniform
			if p.exact {
				value = r.integer
			}
			p.w, _ = placed(r, pick(r, dtypes...), n, k)
			fill(p.w, value)
			p.bias = pick(r, nil, vector(n, value), vector(n, value))
			layer := s.newLayer(t, p.w, p.bias, linear.Options{Activation: p.activation})

			for range 3 {
				m := 1 + r.IntN(pick(r, 1, 8, 40))
				p.call = linear.Call{Pool: pick(r, pools...), Accumulate: r.IntN(3) == 0, SkipBias: r.IntN(4) == 0}
				p.x, _ = placed(r, pick(r, dtypes...), m, k)
				if r.IntN(8) == 0 {
					p.x = restride(tensor.New(p.x.DType(), 1, k), 0, m, k, 0, 1)
				}
				fill(p.x, value)
				y, whole := placed(r, pick(r, dtypes...), m, n)
				if p.call.Accumulate {
					fill(y, value)
				}
				s.check(t, layer, y, p)

				fill(y, constant(nan))
				for _, v := range floats(whole) {
					if !math.IsNaN(float64(v)) {
						require.Failf(t, "memory outside y was written", "%v", p)
					}
				}
			}
			require.NoError(t, layer.Close())
		}
	})
}

func TestNaNAndInfStayInTheirRowOrColumn(t *testing.T) {
	forSubjectsThat(t, func(s subject) bool { return !s.isInt16() }, func(t *testing.T, s subject) {
		for seed := range scaled(120, 30) {
			r := seeded(seed)
			m, n, k := 1+r.IntN(14), 1+r.IntN(90), 1+r.IntN(40)
			p := problem{
				w: matrix(pick(r, dtypes...), n, k, r.integer), x: matrix(pick(r, dtypes...), m, k, r.integer),
				bias: vector(n, r.integer), activation: pick(r, linear.None, linear.ReLU), exact: true,
			}
			// The first and last k are where padding would bring in a neighbour's value.
			special := func() float32 { return pick(r, nan, inf, -inf) }
			set(p.x, r.IntN(m), pick(r, 0, k-1, r.IntN(k)), special())
			set(p.w, r.IntN(n), pick(r, 0, k-1, r.IntN(k)), special())
			p.bias[r.IntN(n)] = special()
			s.check(t, s.newLayer(t, p.w, p.bias, linear.Options{Activation: p.activation}), tensor.New(pick(r, dtypes...), m, n), p)
		}
	})
}

func TestSubnormalWeightsCount(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		if s.math != arithmetic.Float32 {
			t.Skip(s.math.Option() + " may flush subnormals")
		}
		for dtype, tiny := range map[tensor.DType]float32{tensor.Float32: 0x1p-140, tensor.BFloat16: 0x1p-130, tensor.Float16: 0x1p-24} {
			for _, shape := range [][2]int{{3, 20}, {1, 16}, {3, 16}, {1, 256}, {9, 256}} {
				m, n := shape[0], shape[1]
				p := problem{w: matrix(dtype, n, 20, constant(tiny)), x: matrix(tensor.Float32, m, 20, constant(0x1p60)), exact: true}
				s.check(t, s.newLayer(t, p.w, nil, linear.Options{}), tensor.New(tensor.Float32, m, n), p)
			}
		}
	})
}

// A layer of zero weights passes its bias to the activation unchanged.
func TestActivationsOverTheWholeRange(t *testing.T) {
	inputs := []float32{0, nan, inf, -inf, math.MaxFloat32, -math.MaxFloat32, 0x1p-126}
	for x := -110.0; x < 110; x += 1.0 / float64(scaled(509, 23)) {
		inputs = append(inputs, float32(x))
	}
	for x := 1e-36; x < 1e38; x *= 1.7 {
		inputs = append(inputs, float32(x), float32(-x))
	}
	forEachSubject(t, func(t *testing.T, s subject) {
		for a := linear.ReLU; a <= linear.LeakyReLU; a++ {
			p := problem{w: tensor.New(tensor.Float32, len(inputs), 1), x: tensor.New(tensor.Float32, 2, 1), bias: inputs, activation: a, exact: true}
			y := tensor.New(tensor.Float32, 2, len(inputs))
			s.check(t, s.newLayer(t, p.w, inputs, linear.Options{Activation: a}), y, p)
			for j, x := range inputs {
				want := activate(a, float64(x))
				if size := math.Abs(float64(x)); size > 1e-36 && size < 1e-7 && a != linear.ReLU {
					require.InEpsilon(t, want, y.At(0, j), 2e-6, "%v(%v)", a, x)
				} else if x < -200 && math.Abs(want) < 1e-50 {
					require.Zero(t, math.Abs(float64(y.At(0, j))), "%v(%v)", a, x)
				}
			}
		}
	})
}

// The rows are long enough for a y that no routine stores into to take several pieces.
func TestLeakyReLUFollowsItsSlopeExactly(t *testing.T) {
	const rows = 7
	forEachSubject(t, func(t *testing.T, s subject) {
		r := seeded(1)
		inputs := append(vector(2500, r.uniform), inf, -inf)
		for _, slope := range []float32{0.2, 1, 3, -0.5} {
			opts := linear.Options{Activation: linear.LeakyReLU, NegativeSlope: slope}
			layer := s.newLayer(t, tensor.New(tensor.Float32, len(inputs), 1), inputs, opts)
			row := slices.Clone(inputs)
			for j, x := range inputs {
				if x < 0 {
					row[j] *= slope
				}
			}
			for _, dtype := range dtypes {
				want := bitsOf(tensor.Strided(rows, len(row), 0, 1, row).Convert(dtype))
				for _, call := range []linear.Call{{}, {Accumulate: true}} {
					y := tensor.New(dtype, rows, len(inputs))
					require.NoError(t, layer.ForwardWith(y, tensor.New(tensor.Float32, rows, 1), call))
					require.True(t, slices.Equal(want, bitsOf(y)), "slope %v, %v, %+v", slope, dtype, call)
				}
			}
		}
	})
}
