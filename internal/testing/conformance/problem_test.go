package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

var (
	dtypes = []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16}
	nan    = float32(math.NaN())
	inf    = float32(math.Inf(1))
)

type source struct{ *rand.Rand }

func seeded(seed int) source { return source{rand.New(rand.NewPCG(uint64(seed), 0x7061636b))} }

// integer is exact in every element type, and so are sums of very many products.
func (r source) integer() float32 { return float32(r.IntN(9) - 4) }

// uniform has a full mantissa, and the same bits on every architecture.
func (r source) uniform() float32 { return float32(r.IntN(1<<24)-1<<23) / (1 << 23) }

func pick[T any](r source, choices ...T) T { return choices[r.IntN(len(choices))] }

func constant(v float32) func() float32 { return func() float32 { return v } }

func vector(n int, value func() float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = value()
	}
	return values
}

func matrix(dtype tensor.DType, rows, cols int, value func() float32) tensor.Matrix {
	m := tensor.Of(rows, cols, vector(rows*cols, value))
	if dtype == tensor.Float32 {
		return m
	}
	return m.Convert(dtype)
}

func set(m tensor.Matrix, i, j int, v float32) {
	inside := view.Matrix(m)
	inside.Set(i, j, v)
}

func fill(m tensor.Matrix, value func() float32) {
	for i := range m.Rows() {
		for j := range m.Cols() {
			set(m, i, j, value())
		}
	}
}

func floats(m tensor.Matrix) []float32 { return tensor.Data[float32](m.Convert(tensor.Float32)) }

func bitsOf(m tensor.Matrix) []uint32 {
	var bits []uint32
	for _, v := range floats(m) {
		if math.IsNaN(float64(v)) { // which NaN is not promised
			v = nan
		}
		bits = append(bits, math.Float32bits(v))
	}
	return bits
}

// A problem is one call, and all that its result depends on.
type problem struct {
	w, x       tensor.Matrix
	bias       []float32
	activation linear.Activation
	call       linear.Call
	exact      bool // whether the operands are small integers
}

func (p problem) String() string {
	return fmt.Sprintf("M=%d N=%d K=%d w=%v x=%v bias=%t %v accumulate=%t skipBias=%t", p.x.Rows(), p.w.Rows(), p.w.Cols(),
		p.w.DType(), p.x.DType(), p.bias != nil, p.activation, p.call.Accumulate, p.call.SkipBias)
}

const activations = int(linear.LeakyReLU) + 1

func activate(a linear.Activation, x float64) float64 {
	if linear.ReLU <= a && a <= linear.SiLU && math.IsInf(x, -1) {
		return 0
	}
	switch a {
	case linear.ReLU:
		return max(x, 0)
	case linear.GELU:
		return x / 2 * (1 + math.Erf(x/math.Sqrt2))
	case linear.GELUTanh:
		return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
	case linear.SiLU:
		return x / (1 + math.Exp(-x))
	case linear.Sigmoid:
		return 1 / (1 + math.Exp(-x))
	case linear.Tanh:
		return math.Tanh(x)
	case linear.LeakyReLU:
		return max(x, x/100)
	default:
		return x
	}
}

// check runs the call, and holds each element of y to the promised bound around a float64 reference.
func (s subject) check(t *testing.T, layer *linear.Layer, y tensor.Matrix, p problem) {
	t.Helper()
	before := floats(y)
	plain := y.Convert(y.DType())
	require.NoError(t, layer.ForwardWith(y, p.x, p.call), "%v", p)
	if s.compact {
		twin := s.newLayer(t, p.w, p.bias, linear.Options{Activation: p.activation, PlainPacking: true})
		require.NoError(t, twin.ForwardWith(plain, p.x, p.call))
		require.Equal(t, bitsOf(plain), bitsOf(y), "compact and plain differ: %v", p)
	}
	s.compare(t, y, before, p)
}

// compare holds y, which had the given values before the call, to the bound.
func (s subject) compare(t *testing.T, y tensor.Matrix, before []float32, p problem) {
	t.Helper()
	w, x, got := s.math.Operands(floats(p.w)), s.math.Operands(floats(p.x)), floats(y)
	n, k := p.w.Rows(), p.w.Cols()
	var defined []float32
	if s.isInt16() && len(got) > 0 {
		defined = floats(definedProduct(p.x, p.w, map[bool][]float32{false: p.bias}[p.call.SkipBias]))
	}
	for at := range got {
		i, j := at/n, at%n
		var bias, old float32
		if p.bias != nil && !p.call.SkipBias {
			bias = p.bias[j]
		}
		if p.call.Accumulate {
			old = before[at]
		}
		sum, slack := arithmetic.Reference(x[i*k:][:k], w[j*k:][:k], bias, old)
		if defined != nil && !p.exact {
			sum, slack = float64(defined[at]+old), 0
		}
		want := activate(p.activation, sum)
		if p.exact {
			slack = 0
		}
		if p.activation > linear.ReLU {
			const steepest = 1.13
			slack = steepest*slack + 2e-6*max(1, math.Abs(want))
		}
		if !within(got[at], want, slack, y.DType()) {
			require.Failf(t, "wrong result", "%v y=%v: y[%d,%d] is %v, want %v ± %.2g", p, y.DType(), i, j, got[at], want, slack)
		}
	}
}

// within reports whether got is want ± slack, rounded once to dtype.
func within(got float32, want, slack float64, dtype tensor.DType) bool {
	if math.IsNaN(want) {
		return math.IsNaN(float64(got))
	}
	if math.IsInf(want, 0) {
		return float64(got) == want
	}
	round := func(v float64) float32 {
		switch dtype {
		case tensor.BFloat16:
			return view.WidenBF16(view.NarrowBF16(float32(v)))
		case tensor.Float16:
			return view.WidenF16(view.NarrowF16(float32(v)))
		default:
			return float32(v)
		}
	}
	return round(want-slack) <= got && got <= round(want+slack)
}

// A projection checks an exact float32 result in far less than M·N·K steps, by
// Freivalds' method: for random integers r, y·r must equal x·(Wᵀ·r) + b·r.
type projection struct {
	r, wr []float64
	br    float64
}

func project(w tensor.Matrix, bias []float32) projection {
	random := seeded(1)
	p := projection{r: make([]float64, w.Rows()), wr: make([]float64, w.Cols())}
	for j := range p.r {
		p.r[j] = float64(1 + random.IntN(1<<16))
		for c, weight := range floats(w.Slice(j, j+1, 0, w.Cols())) {
			p.wr[c] += p.r[j] * float64(weight)
		}
		if bias != nil {
			p.br += p.r[j] * float64(bias[j])
		}
	}
	return p
}

// wrongRow returns the first row of y that is wrong, or -1.
func (p projection) wrongRow(y, x tensor.Matrix, skipBias bool) int {
	dot := func(m tensor.Matrix, i int, with []float64) (sum float64) {
		inside := view.Matrix(m)
		for j, factor := range with {
			sum += float64(inside.At(i, j)) * factor
		}
		return sum
	}
	for i := range y.Rows() {
		want := dot(x, i, p.wr)
		if !skipBias {
			want += p.br
		}
		if dot(y, i, p.r) != want {
			return i
		}
	}
	return -1
}
