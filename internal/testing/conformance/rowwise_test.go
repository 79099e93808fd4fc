package conformance

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/cmplx"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// requireClose holds each row to 1e-5 of its largest wanted value, after rounding to got's type.
func requireClose(t *testing.T, want [][]float64, got tensor.Matrix, context string) {
	t.Helper()
	for i, row := range want {
		largest := 0.0
		for _, v := range row {
			if !math.IsNaN(v) {
				largest = max(largest, math.Abs(v))
			}
		}
		for j, v := range row {
			if !within(got.At(i, j), v, 1e-5*largest, got.DType()) {
				require.Failf(t, "wrong result", "%s: y[%d,%d] is %v, not %v", context, i, j, got.At(i, j), v)
			}
		}
	}
}

func rowsOf(m tensor.Matrix) [][]float64 {
	all := make([][]float64, m.Rows())
	for i := range all {
		for j := range m.Cols() {
			all[i] = append(all[i], float64(m.At(i, j)))
		}
	}
	return all
}

func softmax(row []float64) {
	top, total := max(slices.Max(row), -math.MaxFloat64), 0.0
	for j, v := range row {
		row[j] = math.Exp(v - top)
		total += row[j]
	}
	for j := range row {
		row[j] /= max(total, 1)
	}
}

func normalize(row []float64, centred bool, gain, bias []float32, epsilon float64) {
	mean, variance := 0.0, 0.0
	if centred {
		for _, v := range row {
			mean += v
		}
		mean /= float64(len(row))
	}
	for _, v := range row {
		variance += (v - mean) * (v - mean) / float64(len(row))
	}
	for j, v := range row {
		row[j] = (v - mean) / math.Sqrt(variance+epsilon) * float64(gain[j])
		if centred {
			row[j] += float64(bias[j])
		}
	}
}

func rotate(row []float64, r nn.RoPE, position int) {
	for head := range slices.Chunk(row, r.HeadSize) {
		for i, frequency := range r.Frequencies {
			a, b := i, i+len(r.Frequencies)
			if r.Adjacent {
				a, b = 2*i, 2*i+1
			}
			z := complex(head[a], head[b]) * cmplx.Rect(float64(cmp.Or(r.Gain, 1)), float64(position)*frequency)
			head[a], head[b] = real(z), imag(z)
		}
	}
}

// A rowOperator is one of nn's functions, with all but y and x bound, and its definition in float64.
type rowOperator struct {
	name   string
	call   func(y, x tensor.Matrix) error
	define func(i int, row []float64)
}

// rowOperators takes its other operands from a function that makes matrices.
func rowOperators(r source, rows, cols int, p *pool.Pool, made func(rows, cols int) tensor.Matrix) []rowOperator {
	gain, bias, up := tensor.Data[float32](made(1, cols)), tensor.Data[float32](made(1, cols)), made(rows, cols)
	act, positions := linear.Activation(r.IntN(5)), make([]int, rows)
	for i := range positions {
		positions[i] = r.IntN(1 << 17)
	}
	rope := nn.RoPE{HeadSize: cols, Adjacent: r.IntN(2) == 0, Pool: p}
	if heads := 1 + r.IntN(4); cols%heads == 0 {
		rope.HeadSize /= heads
	}
	for range rope.HeadSize / pick(r, 2, 2, 4) {
		rope.Frequencies = append(rope.Frequencies, float64(r.uniform()))
	}
	return []rowOperator{
		{"softmax", func(y, x tensor.Matrix) error { return nn.Softmax(y, x, p) }, func(_ int, row []float64) { softmax(row) }},
		{"layer norm", func(y, x tensor.Matrix) error { return nn.LayerNorm(y, x, gain, bias, 1e-12, p) },
			func(_ int, row []float64) { normalize(row, true, gain, bias, 1e-12) }},
		{"RMS norm", func(y, x tensor.Matrix) error { return nn.RMSNorm(y, x, gain, 1e-6, p) },
			func(_ int, row []float64) { normalize(row, false, gain, nil, 1e-6) }},
		{"RoPE", func(y, x tensor.Matrix) error { return rope.Apply(y, x, positions) }, func(i int, row []float64) { rotate(row, rope, positions[i]) }},
		{"activate", func(y, x tensor.Matrix) error { return nn.Activate(y, x, act, p) }, func(_ int, row []float64) {
			for j, v := range row {
				row[j] = activate(act, v)
			}
		}},
		{"gate", func(y, x tensor.Matrix) error { return nn.Gate(y, x, up, act, p) }, func(i int, row []float64) {
			for j, v := range row {
				row[j] = activate(act, v) * float64(up.At(i, j))
			}
		}},
	}
}

// laterOperators are the rest. They are apart, so that the recorded bits of the first ones stay as they were released.
func laterOperators(r source, rows, cols int, p *pool.Pool) []rowOperator {
	other, size := r.uniformMatrix(rows, cols), cols
	if heads := 1 + r.IntN(4); cols%heads == 0 {
		size /= heads
	}
	gain := vector(pick(r, size, cols), r.uniform)
	each := func(f func(i, j int, v float64) float64) func(int, []float64) {
		return func(i int, row []float64) {
			for j, v := range row {
				row[j] = f(i, j, v)
			}
		}
	}
	return []rowOperator{
		{"norm of heads", func(y, x tensor.Matrix) error { return nn.RMSNormHeads(y, x, size, gain, 1e-6, p) }, func(_ int, row []float64) {
			for first := 0; first < cols; first += size {
				normalize(row[first:][:size], false, gain[first%len(gain):], nil, 1e-6)
			}
		}},
		{"tanh", func(y, x tensor.Matrix) error { return nn.Tanh(y, x, p) }, each(func(_, _ int, v float64) float64 { return math.Tanh(v) })},
		{"scale", func(y, x tensor.Matrix) error { return nn.Scale(y, x, -0.375, p) }, each(func(_, _ int, v float64) float64 { return -0.375 * v })},
		{"add", func(y, x tensor.Matrix) error { return nn.Add(y, other, x, p) }, each(func(i, j int, v float64) float64 { return v + float64(other.At(i, j)) })},
		{"log-softmax", func(y, x tensor.Matrix) error { return nn.LogSoftmax(y, x, p) }, func(_ int, row []float64) { logSoftmax(row) }},
	}
}

func logSoftmax(row []float64) {
	top, total := max(slices.Max(row), -math.MaxFloat64), 0.0
	for _, v := range row {
		total += math.Exp(v - top)
	}
	for j, v := range row {
		row[j] = v - top - math.Log(max(total, 1))
	}
}

func allOperators(r source, rows, cols int, p *pool.Pool) []rowOperator {
	other := r.uniformMatrix(rows, cols)
	gate := rowOperator{name: "sigmoid gate"}
	gate.call = func(y, x tensor.Matrix) error { return nn.SigmoidGate(y, x, other, p) }
	gate.define = func(i int, row []float64) {
		for j, v := range row {
			row[j] = float64(other.At(i, j)) / (1 + math.Exp(-v))
		}
	}
	rope := nn.RoPE{HeadSize: cols, Frequencies: slices.Repeat([]float64{0.1}, cols/3), Gain: 1.25, Pool: p}
	positions := slices.Repeat([]int{77}, rows)
	gained := rowOperator{name: "RoPE with a gain"}
	gained.call = func(y, x tensor.Matrix) error { return rope.Apply(y, x, positions) }
	gained.define = func(i int, row []float64) { rotate(row, rope, positions[i]) }
	recorded := append(rowOperators(r, rows, cols, p, r.uniformMatrix), laterOperators(r, rows, cols, p)...)
	return append(recorded, gate, gained)
}

func (op rowOperator) check(t *testing.T, y, x tensor.Matrix) {
	t.Helper()
	want := rowsOf(x)
	for i, row := range want {
		op.define(i, row)
	}
	require.NoError(t, op.call(y, x))
	requireClose(t, want, y, fmt.Sprintf("%s of %d×%d %v", op.name, x.Rows(), x.Cols(), x.DType()))
}

func (r source) uniformMatrix(rows, cols int) tensor.Matrix {
	return matrix(tensor.Float32, rows, cols, r.uniform)
}

func TestRandomRows(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		threads := testkit.Pool(t, pool.Options{Threads: 3})
		for seed := range scaled(150, 30) {
			r := seeded(seed)
			rows, cols := r.IntN(pick(r, 3, 12)), pick(r, 1+r.IntN(200), 64, 128, 2048+r.IntN(scaled(5000, 100)))
			for _, op := range allOperators(r, rows, cols, pick(r, nil, threads)) {
				x, _ := placed(r, pick(r, dtypes...), rows, cols)
				y, _ := placed(r, pick(r, dtypes...), rows, cols)
				fill(x, func() float32 { return 3 * r.uniform() })
				op.check(t, pick(r, x, y), x)
			}
		}
	})
}

func TestHardRows(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r := seeded(20)
		for _, cols := range []int{3, 48, 131, 4100} {
			ops := rowOperators(r, 1, cols, nil, r.uniformMatrix)
			later := laterOperators(r, 1, cols, nil)
			softmaxOnly, norms := ops[:1], slices.Concat(ops[1:3], later[:4])
			for _, c := range []struct {
				ops   []rowOperator
				value func() float32
			}{
				{ops[:4], func() float32 { return pick[float32](r, 1e4, -1e4) + r.uniform() }},
				{ops[:4], func() float32 { return 1000 + r.uniform() }},
				{later, func() float32 { return pick[float32](r, 1e4, -1e4) + r.uniform() }}, {later, constant(0)},
				{ops[:4], constant(0.1)}, {ops, constant(0)},
				{norms, func() float32 { return 1e30 * r.uniform() }}, {norms, func() float32 { return 1e-30 * r.uniform() }},
				{softmaxOnly, func() float32 { return pick(r, -inf, r.uniform()) }}, {softmaxOnly, constant(-inf)},
				{softmaxOnly, func() float32 { return pick[float32](r, math.MaxFloat32, -math.MaxFloat32) }},
			} {
				for _, op := range c.ops {
					op.check(t, tensor.New(tensor.Float32, 1, cols), matrix(tensor.Float32, 1, cols, c.value))
				}
			}
			for _, op := range allOperators(r, 3, cols, nil) {
				x := r.uniformMatrix(3, cols)
				set(x, 1, r.IntN(cols), nan)
				op.check(t, x, x)
			}
		}
	})
}

func TestBadRowCallsLeaveYUntouched(t *testing.T) {
	data := vector(40, seeded(1).uniform)
	y, x, before := tensor.Of(4, 6, data), tensor.New(tensor.Float32, 4, 6), slices.Clone(data)
	for i, err := range []error{
		nn.Softmax(y, x.Slice(0, 3, 0, 6), nil), nn.Softmax(y, tensor.Of(4, 6, data[:1]), nil), nn.RMSNorm(y, x, make([]float32, 5), 0, nil),
		nn.LayerNorm(y, x, nil, make([]float32, 7), 0, nil), nn.RMSNorm(y, x, nil, -1, nil), nn.Activate(y, x, 9, nil),
		nn.Gate(y, x, x.T(), linear.SiLU, nil), nn.RoPE{HeadSize: 4}.Apply(y, x, make([]int, 4)), nn.RoPE{HeadSize: 6}.Apply(y, x, nil),
		nn.RoPE{HeadSize: 3, Frequencies: []float64{1, 1}}.Apply(y, x, make([]int, 4)),
		nn.Add(y, x, x.T(), nil), nn.RMSNormHeads(y, x, 4, nil, 0, nil), nn.RMSNormHeads(y, x, 3, make([]float32, 2), 0, nil),
		nn.TopK(make([]int, 28), x, 7, nil), nn.TopK(make([]int, 7), x, 2, nil), nn.TopK(nil, x, -1, nil),
		nn.Attention{Heads: 1, Window: -1}.Forward(y, x, x, x), nn.Attention{Heads: 1, Bias: x.Slice(0, 1, 0, 6)}.Forward(y, x, x, x),
		nn.Attention{Heads: 2, Bias: x.Slice(0, 1, 0, 5)}.Forward(y, x, x, x), nn.Attention{Heads: 1, KeyLengths: []int{3}}.Forward(y, x, x, x),
		nn.Attention{Heads: 1, KeyLengths: []int{3, 1}}.Forward(y, x, x, x),
		nn.Attention{}.Forward(y, x, x, x), nn.Attention{Heads: 4}.Forward(y, x, x, x), nn.Attention{Heads: 3, KVHeads: 2}.Forward(y, x, x, x),
		nn.Attention{Heads: 2, KVHeads: 1}.Forward(y, x, x, x), nn.Attention{Heads: 1, Lengths: []int{3}}.Forward(y, x, x, x),
		nn.Attention{Heads: 1, Lengths: []int{5, -1}}.Forward(y, x, x, x), nn.Attention{Heads: 1, Scale: nan}.Forward(y, x, x, x),
		nn.Attention{Heads: 1, Causal: true}.Forward(y, x, x.Slice(0, 3, 0, 6), x.Slice(0, 3, 0, 6)),
		nn.Attention{Heads: 1}.ForwardCached(y, x), nn.Attention{Heads: 1}.ForwardCached(y, x, nil), nn.Attention{Heads: 1}.ForwardCached(y, x, new(nn.Cache)),
	} {
		require.ErrorIs(t, err, linear.ErrShape, "case %d", i)
	}
	for i, err := range []error{
		nn.Softmax(y, tensor.Of(4, 6, data[1:]), nil), nn.Gate(y, x, y, linear.SiLU, nil), nn.RMSNorm(y, x, data[:6], 0, nil),
		nn.Activate(tensor.Strided(4, 6, 0, 1, data), x, linear.ReLU, nil), nn.Attention{Heads: 1}.Forward(y, x, y, x),
	} {
		require.ErrorIs(t, err, linear.ErrOverlap, "case %d", i)
	}
	require.Equal(t, before, data)
}

func TestWarmOperatorsAllocateNothing(t *testing.T) {
	r := seeded(21)
	for _, cols := range []int{64, 2100} {
		x, y := r.uniformMatrix(40, cols), tensor.New(tensor.Float16, 40, cols)
		for _, op := range allOperators(r, 40, cols, nil) {
			testkit.RequireNoAllocation(t, func() error { return op.call(y, x) })
		}
	}
	a, x, y := nn.Attention{Heads: 2, Causal: true, Window: 400, Bias: r.uniformMatrix(2, 9)}, r.uniformMatrix(600, 32), r.uniformMatrix(600, 32)
	top := make([]int, 600*5)
	testkit.RequireNoAllocation(t, func() error { return nn.TopK(top, x, 5, nil) })
	testkit.RequireNoAllocation(t, func() error { return a.Forward(y.Slice(0, 9, 0, 32), x.Slice(0, 9, 0, 32), x, x) })
	cache, one := newCache(t, 16, tensor.Float16), x.Slice(0, 1, 0, 32)
	require.NoError(t, cache.Append(x, x))
	testkit.RequireNoAllocation(t, func() error {
		return cmp.Or(cache.Truncate(599), cache.Append(one, one), a.ForwardCached(y.Slice(0, 1, 0, 32), one, cache))
	})
}

func TestOperatorsInsideForAndAsync(t *testing.T) {
	r := seeded(22)
	x, want := r.uniformMatrix(scaled(300, 40), 64), tensor.New(tensor.Float32, scaled(300, 40), 64)
	both := func(y tensor.Matrix, p *pool.Pool) error {
		return errors.Join(nn.Attention{Heads: 2, Pool: p}.Forward(y, x, x, x), nn.Softmax(y, y, p))
	}
	require.NoError(t, both(want, nil))
	for _, opts := range []pool.Options{{Threads: 3}, {Threads: 3, Pin: true}} {
		p := testkit.Pool(t, opts)
		insideForAndAsync(t, p, func() {
			y := tensor.New(tensor.Float32, x.Rows(), 64)
			assert.NoError(t, both(y, p))
			assert.Equal(t, floats(want), floats(y))
		})
	}
}

func TestOperatorsGiveTheSameBitsOnEveryInstructionSet(t *testing.T) {
	golden, err := os.ReadFile(filepath.Join(testkit.Root(t), "testdata", "same-bits-nn.sha256"))
	require.NoError(t, err)
	forSubjectsThat(t, func(s subject) bool { return s.isInstructionSet() && s.sameBits() }, func(t *testing.T, _ subject) {
		r, hash := seeded(23), sha256.New()
		record := func(y tensor.Matrix, err error) {
			require.NoError(t, errors.Join(err, binary.Write(hash, binary.LittleEndian, bitsOf(y))))
		}
		for _, cols := range []int{1, 7, 16, 48, 64, 100, 128, 384, 2500, 96, 32, 80} {
			for _, op := range rowOperators(r, 5, cols, nil, r.uniformMatrix) {
				x := matrix(tensor.Float32, 5, cols, func() float32 { return 8 * r.uniform() })
				record(x, op.call(x, x))
			}
		}
		for i, dtype := range dtypes {
			size := []int{64, 24, 5}[i]
			y := tensor.New(tensor.Float32, 9, 4*size)
			record(y, nn.Attention{Heads: 4, KVHeads: 2, Causal: i != 1}.Forward(y, r.uniformMatrix(9, 4*size),
				matrix(dtype, 517, 2*size, r.uniform), matrix(dtype, 517, 2*size, r.uniform)))
		}
		require.Equal(t, strings.TrimSpace(string(golden)), hex.EncodeToString(hash.Sum(nil)))
	})
}
