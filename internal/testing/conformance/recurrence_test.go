package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A deltaProblem has keys no longer than 1, as the rule needs to be stable.
type deltaProblem struct {
	nn.DeltaRule
	in nn.DeltaInputs
}

func newDeltaProblem(r source, rule nn.DeltaRule, tokens int, made func(rows, cols int) tensor.Matrix) deltaProblem {
	rule.Rates = vector(rule.Heads, func() float32 { return pick[float32](r, 0.01, 1, 16) * (1 + r.uniform()) })
	rule.Biases = vector(rule.Heads, r.uniform)
	filled := func(cols int, scale float32) tensor.Matrix {
		m := made(tokens, cols)
		fill(m, func() float32 { return scale * r.uniform() })
		return m
	}
	keys := cmp.Or(rule.KeyHeads, rule.Heads) * rule.KeySize
	return deltaProblem{rule, nn.DeltaInputs{
		Q: filled(keys, 1),
		K: filled(keys, float32(1/math.Sqrt(float64(rule.KeySize)))),
		V: filled(rule.Heads*rule.ValueSize, 1),
		A: filled(rule.Heads, 4),
		B: filled(rule.Heads, 4),
	}}
}

func (p deltaProblem) define() [][]float64 {
	y, q, k := rowsOf(p.in.V), rowsOf(p.in.Q), rowsOf(p.in.K)
	for column := range p.in.V.Cols() {
		head, state := column/p.ValueSize, make([]float64, p.KeySize)
		first := head / (p.Heads / cmp.Or(p.KeyHeads, p.Heads)) * p.KeySize
		for token := range y {
			a := float64(p.in.A.At(token, head)) + float64(p.Biases[head])
			decay := math.Exp(-float64(p.Rates[head]) * math.Log1p(math.Exp(a)))
			strength := 1 / (1 + math.Exp(-float64(p.in.B.At(token, head))))
			missing := y[token][column]
			for i := range state {
				state[i] *= decay
				missing -= state[i] * k[token][first+i]
			}
			y[token][column] = 0
			for i := range state {
				state[i] += strength * missing * k[token][first+i]
				y[token][column] += state[i] * q[token][first+i]
			}
		}
	}
	return y
}

// check allows for cancellation: a result may be far smaller than its terms, which are near 1.
func (p deltaProblem) check(t *testing.T, y tensor.Matrix, after []float32) {
	want := p.define()
	require.NoError(t, p.Forward(y, p.in, nil, after))
	for i, row := range want {
		for j, v := range row {
			if !within(y.At(i, j), v, 1e-5, y.DType()) {
				require.Failf(t, "wrong result", "%+v: y[%d,%d] is %v, not %v", p.DeltaRule, i, j, y.At(i, j), v)
			}
		}
	}
}

func (p deltaProblem) tokens(first, end int) nn.DeltaInputs {
	cut := func(m tensor.Matrix) tensor.Matrix { return m.Slice(first, end, 0, m.Cols()) }
	return nn.DeltaInputs{Q: cut(p.in.Q), K: cut(p.in.K), V: cut(p.in.V), A: cut(p.in.A), B: cut(p.in.B)}
}

func randomRule(r source) nn.DeltaRule {
	rule := nn.DeltaRule{KeyHeads: 1 + r.IntN(2)}
	rule.Heads = rule.KeyHeads * (1 + r.IntN(3))
	rule.KeySize = pick(r, 1+r.IntN(40), 16, 128)
	rule.ValueSize = pick(r, 1+r.IntN(70), 32, scaled(128, 64))
	return rule
}

// anywhere makes matrices of any type and strides.
func (r source) anywhere(rows, cols int) tensor.Matrix {
	m, _ := placed(r, pick(r, dtypes...), rows, cols)
	return m
}

func TestRandomRecurrences(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		threads := testkit.Pool(t, pool.Options{Threads: 3})
		for seed := range scaled(100, 20) {
			r := seeded(seed)
			p := newDeltaProblem(r, randomRule(r), r.IntN(pick(r, 3, 70)), r.anywhere)
			p.Pool = pick(r, nil, threads)
			if seed%10 == 0 && p.in.V.Rows() > 0 {
				set(p.in.V, 0, 0, nan)
			}
			p.check(t, pick(r, p.in.V, r.anywhere(p.in.V.Rows(), p.in.V.Cols())), nil)
		}
	})
}

func TestGatesOfARecurrenceSaturate(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r := seeded(40)
		p := newDeltaProblem(r, nn.DeltaRule{Heads: 2, KeySize: 8, ValueSize: 8}, 40, r.uniformMatrix)
		for _, gates := range []tensor.Matrix{p.in.A, p.in.B} {
			fill(gates, func() float32 { return pick[float32](r, -inf, -1e30, -100, 0, 100, 1e30, inf) })
		}
		p.check(t, p.in.V, nil)
	})
}

func TestARecurrenceGivesTheSameBitsInAnyChunks(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		threads := testkit.Pool(t, pool.Options{Threads: 5})
		for seed := range scaled(30, 6) {
			const tokens = 100
			r := seeded(seed)
			p := newDeltaProblem(r, randomRule(r), tokens, r.uniformMatrix)
			want, got := r.uniformMatrix(tokens, p.in.V.Cols()), r.uniformMatrix(tokens, p.in.V.Cols())
			wantState := make([]float32, p.StateValues())
			require.NoError(t, p.Forward(want, p.in, nil, wantState))
			var state []float32
			for first := 0; first < tokens; {
				end, after := min(first+pick(r, 0, 1, 2, 31, 33), tokens), state
				if state == nil || r.IntN(2) == 0 {
					after = vector(p.StateValues(), constant(nan))
				}
				p.Pool = pick(r, nil, threads)
				require.NoError(t, p.Forward(got.Slice(first, end, 0, got.Cols()), p.tokens(first, end), state, after))
				first, state = end, after
			}
			require.Equal(t, bitsOf(want), bitsOf(got))
			require.Equal(t, wantState, state)
		}
	})
}

func checkConvolution(t *testing.T, y, x, before, taps tensor.Matrix, act linear.Activation) {
	all, want := slices.Concat(rowsOf(before), rowsOf(x)), rowsOf(x)
	require.NoError(t, nn.Convolve(y, x, before, taps, act, nil))
	for i, row := range want {
		for j := range row {
			sum := 0.0
			for tap := range taps.Rows() {
				sum += float64(taps.At(tap, j)) * all[i+tap][j]
			}
			if !within(y.At(i, j), activate(act, sum), 1e-5, y.DType()) {
				require.Failf(t, "wrong result", "y[%d,%d] is %v, not %v", i, j, y.At(i, j), activate(act, sum))
			}
		}
	}
}

func TestRandomConvolutions(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		for seed := range scaled(100, 20) {
			r := seeded(seed)
			rows, cols, reach := r.IntN(9), pick(r, 1+r.IntN(200), 64, 2048+r.IntN(100)), r.IntN(5)
			x, before, taps := r.anywhere(rows, cols), r.anywhere(reach, cols), r.anywhere(reach+1, cols)
			for _, m := range []tensor.Matrix{x, before, taps} {
				fill(m, r.uniform)
			}
			checkConvolution(t, r.anywhere(rows, cols), x, before, taps, linear.Activation(r.IntN(activations)))
		}
	})
}

func TestRecurrencesAreCheckedAndAllocateNothing(t *testing.T) {
	r := seeded(41)
	p := newDeltaProblem(r, nn.DeltaRule{Heads: 4, KeyHeads: 2, KeySize: 32, ValueSize: 16}, 50, r.uniformMatrix)
	y, state := tensor.New(tensor.Float32, 50, 64), make([]float32, p.StateValues()+1)
	x, before, taps := p.in.V, r.uniformMatrix(3, 64), r.uniformMatrix(4, 64)
	changed := func(change func(p *deltaProblem)) error {
		own := p
		change(&own)
		return own.Forward(y, own.in, nil, nil)
	}
	for i, err := range []error{
		changed(func(p *deltaProblem) { p.Heads = 0 }),
		changed(func(p *deltaProblem) { p.KeyHeads = 3 }),
		changed(func(p *deltaProblem) { p.KeySize = 1 << 20 }),
		changed(func(p *deltaProblem) { p.Rates = nil }),
		changed(func(p *deltaProblem) { p.in.B = p.in.Q }),
		changed(func(p *deltaProblem) { p.in = p.tokens(0, 49) }),
		p.Forward(y, p.in, state, nil),
		p.Forward(y, p.in, nil, state[2:]),
		nn.Convolve(y, x, taps, taps, linear.SiLU, nil),
		nn.Convolve(y, x, before, taps.Slice(0, 4, 0, 63), linear.SiLU, nil),
		nn.Convolve(y, x, before, taps, 9, nil),
	} {
		require.ErrorIs(t, err, linear.ErrShape, fmt.Sprint("case ", i))
	}
	for i, err := range []error{
		p.Forward(p.in.Q, p.in, nil, nil),
		p.Forward(y, p.in, state[1:], state[:len(state)-1]),
		nn.Convolve(y, y, before, taps, linear.SiLU, nil),
		nn.Convolve(y, x, y.Slice(0, 3, 0, 64), taps, linear.SiLU, nil),
	} {
		require.ErrorIs(t, err, linear.ErrOverlap, fmt.Sprint("case ", i))
	}
	require.Equal(t, make([]float32, 50*64), floats(y))
	testkit.RequireNoAllocation(t, func() error { return p.Forward(y, p.in, state[1:], state[1:]) })
	testkit.RequireNoAllocation(t, func() error { return nn.Convolve(y, x, before, taps, linear.SiLU, nil) })
}
