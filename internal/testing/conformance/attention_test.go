package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// attend is the definition of attention for one sequence, in float64.
func attend(a nn.Attention, q, k, v tensor.Matrix) (y [][]float64) {
	kvHeads, size := cmp.Or(a.KVHeads, a.Heads), q.Cols()/a.Heads
	scale, valueSize := cmp.Or(float64(a.Scale), 1/math.Sqrt(float64(size))), v.Cols()/kvHeads
	keys, values := rowsOf(k), rowsOf(v)
	for i, query := range rowsOf(q) {
		row, own := make([]float64, a.Heads*valueSize), len(keys)-q.Rows()+i
		var seen []int
		for p := range keys {
			if (!a.Causal || p <= own) && (a.Window == 0 || max(p-own, own-p) < a.Window) {
				seen = append(seen, p)
			}
		}
		for h := 0; h < a.Heads && len(seen) > 0; h++ {
			shared, weights := h/(a.Heads/kvHeads), make([]float64, len(seen))
			for n, p := range seen {
				for c := range size {
					weights[n] += scale * query[h*size+c] * keys[p][shared*size+c]
				}
				if reach := a.Bias.Cols() / 2; a.Bias.Rows() > 0 {
					weights[n] += float64(a.Bias.At(h, reach+min(max(p-own, -reach), reach)))
				}
			}
			softmax(weights)
			for n, p := range seen {
				for c := range valueSize {
					row[h*valueSize+c] += weights[n] * values[p][shared*valueSize+c]
				}
			}
		}
		y = append(y, row)
	}
	return y
}

func between(m tensor.Matrix, first, end int) tensor.Matrix { return m.Slice(first, end, 0, m.Cols()) }

func checkAttention(t *testing.T, a nn.Attention, y, q, k, v tensor.Matrix) {
	t.Helper()
	var want [][]float64
	if a.Lengths == nil {
		want = attend(a, q, k, v)
	}
	firstKey := 0
	for i, n := range a.Lengths {
		first, end := len(want), firstKey+n
		if a.KeyLengths != nil {
			end = firstKey + a.KeyLengths[i]
		}
		want = append(want, attend(a, between(q, first, first+n), between(k, firstKey, end), between(v, firstKey, end))...)
		firstKey = end
	}
	require.NoError(t, a.Forward(y, q, k, v))
	requireClose(t, want, y, fmt.Sprintf("%+v on q %d×%d and k %d×%d", a, q.Rows(), q.Cols(), k.Rows(), k.Cols()))
}

// newCache returns a cache of two heads.
func newCache(t *testing.T, size int, dtype tensor.DType) *nn.Cache {
	cache, err := nn.NewCache(2, size, dtype)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cache.Close()) })
	return cache
}

func TestRandomAttention(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		threads := testkit.Pool(t, pool.Options{Threads: 5})
		for seed := range scaled(120, 25) {
			r := seeded(seed)
			kvHeads, size := 1+r.IntN(3), pick(r, 1+r.IntN(130), 32, 64)
			a := nn.Attention{Heads: kvHeads * (1 + r.IntN(4)), KVHeads: kvHeads, Causal: r.IntN(2) == 0, Scale: pick[float32](r, 0, 0, 1, -0.3)}
			a.Pool = pick(r, nil, threads)
			tokens := r.IntN(pick(r, 3, 20))
			keys, valueSize := tokens+r.IntN(pick(r, 1, 70, scaled(800, 300))), pick(r, size, size, 2+r.IntN(40))
			if r.IntN(3) == 0 {
				a.Lengths = []int{tokens, 0, r.IntN(scaled(70, 9)), 1}
				tokens += a.Lengths[2] + 1
				keys = tokens
			}
			operand := func(rows, cols int) tensor.Matrix {
				m, _ := placed(r, pick(r, dtypes...), rows, cols)
				fill(m, func() float32 { return r.uniform() + 0.25 })
				return m
			}
			a.Window = pick(r, 0, 0, 1+r.IntN(20), 1+r.IntN(600), math.MaxInt)
			if r.IntN(3) == 0 {
				a.Bias = operand(a.Heads, 1+2*pick(r, 0, r.IntN(9), r.IntN(400)))
			}
			if a.Lengths != nil && r.IntN(2) == 0 {
				keys = 0
				for _, n := range a.Lengths {
					if !a.Causal {
						n = 0
					}
					a.KeyLengths = append(a.KeyLengths, n+r.IntN(pick(r, 1, 9, 300)))
					keys += a.KeyLengths[len(a.KeyLengths)-1]
				}
			}
			q, y := operand(tokens, a.Heads*size), operand(tokens, a.Heads*valueSize)
			if size == valueSize {
				y = pick(r, y, q)
			}
			checkAttention(t, a, y, q, operand(keys, kvHeads*size), operand(keys, kvHeads*valueSize))
		}
	})
}

func TestHardAttention(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		const tokens = 300
		r, a := seeded(24), nn.Attention{Heads: 2, KVHeads: 1, Causal: true}
		y, v := tensor.New(tensor.Float32, tokens, 6), matrix(tensor.Float32, tokens, 3, func() float32 { return r.uniform() + 2 })
		ones := matrix(tensor.Float32, tokens, 6, constant(1))
		// Scores near ±1e4 whose products are exact, and masks, of which some rows and a whole block are made.
		far := matrix(tensor.Float32, tokens, 3, func() float32 { return pick[float32](r, 5773, -5773) + r.integer() })
		checkAttention(t, a, y, ones, far, v)
		fill(between(far, 0, 260), constant(-inf))
		checkAttention(t, a, y, ones, far, v)
		checkAttention(t, nn.Attention{Heads: 2, KVHeads: 1}, y, ones, between(far, 0, 0), between(v, 0, 0))

		for _, token := range []int{0, 3, 255, 256, 298} {
			for operand := range 3 {
				qkv := []tensor.Matrix{r.uniformMatrix(tokens, 6), r.uniformMatrix(tokens, 3), v.Convert(tensor.BFloat16)}
				set(qkv[operand], token, 1, nan)
				checkAttention(t, a, y, qkv[0], qkv[1], qkv[2])
			}
		}
	})
}

func TestWindowsAtBlockEdges(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r, tokens, threads := seeded(26), scaled(790, 530), testkit.Pool(t, pool.Options{Threads: 16, Poll: -1})
		q, k := r.uniformMatrix(tokens, 6), r.uniformMatrix(tokens, 3)
		v, y := matrix(tensor.Float32, tokens, 3, func() float32 { return r.uniform() + 2 }), tensor.New(tensor.Float32, tokens, 6)
		for i, window := range scaled([]int{1, 2, 16, 17, 64, 255, 256, 257, 512, 513}, []int{1, 17, 256, 257}) {
			for _, causal := range []bool{true, false} {
				a := nn.Attention{Heads: 2, KVHeads: 1, Causal: causal, Window: window}
				// A NaN shows only within the window, on either side of a block's edge.
				spoilt := v.Convert(tensor.Float32)
				set(spoilt, 255+i%2, 1, nan)
				checkAttention(t, a, y, q, k, spoilt)

				// A few tokens on many threads share out their keys.
				require.NoError(t, a.Forward(y, q, k, v))
				a.Pool = threads
				few := tensor.New(tensor.Float32, 40, 6)
				require.NoError(t, a.Forward(few, between(q, tokens-40, tokens), k, v))
				require.Equal(t, bitsOf(between(y, tokens-40, tokens)), bitsOf(few), "%+v", a)
			}
		}
	})
}

// docs/nn.md states this bound, and the limit on the values.
func TestAttentionKeepsItsBoundOnHardInputs(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r := seeded(27)
		check := func(q, k, v tensor.Matrix) {
			a, y, size := nn.Attention{Heads: 1, Scale: 1}, tensor.New(tensor.Float32, 1, v.Cols()), q.Cols()
			require.NoError(t, a.Forward(y, q, k, v))
			reach, largest := 0.0, 0.0
			for p := range k.Rows() {
				sum := 0.0
				for c := range size {
					sum += math.Abs(float64(q.At(0, c)) * float64(k.At(p, c)))
				}
				reach, largest = max(reach, sum), max(largest, math.Abs(float64(v.At(p, 0))))
			}
			bound := (300 + float64(k.Rows())/32 + 2*float64(size+4)*reach) * 0x1p-24 * largest
			require.InDelta(t, attend(a, q, k, v)[0][0], y.At(0, 0), bound)
		}
		one := matrix(tensor.Float32, 1, 1, constant(1))
		towering := tensor.New(tensor.Float32, 256, 1)
		set(towering, 0, 0, 16.7)
		check(one, towering, matrix(tensor.Float32, 256, 1, constant(1)))
		wide := func() float32 { return float32(r.NormFloat64()) * 10 / 3.4 }
		check(matrix(tensor.Float32, 1, 128, wide), matrix(tensor.Float32, 300, 128, wide), r.uniformMatrix(300, 1))
		many := scaled(1<<20, 1<<12)
		check(one, matrix(tensor.Float32, many, 1, constant(0)), matrix(tensor.Float32, many, 1, constant(0.7)))
		check(one, r.uniformMatrix(1000, 1), matrix(tensor.Float32, 1000, 1, constant(3e35)))
	})
}

func TestTokenDependsOnNeitherChunksNorNeighboursNorThreads(t *testing.T) {
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		r, tokens, size := seeded(25), scaled(800, 290), scaled(40, 16)
		for i, dtype := range dtypes {
			heads := []int{2, 8, 4}[i]
			a := nn.Attention{Heads: heads, KVHeads: 2, Causal: true, Window: []int{0, 20, 257}[i]}
			if i == 1 {
				a.Bias = r.uniformMatrix(heads, 15)
			}
			q, k, v := r.uniformMatrix(tokens, heads*size), r.uniformMatrix(tokens, 2*size), r.uniformMatrix(tokens, 2*size)
			want := tensor.New(tensor.Float32, tokens, heads*size)
			require.NoError(t, a.Forward(want, q, k.Convert(dtype), v.Convert(dtype)))

			// The neighbour has only the first token, and the cache first holds NaN that is cut off.
			cache, neighbour := newCache(t, size, dtype), newCache(t, size, dtype)
			stale := matrix(tensor.Float32, tokens, 2*size, constant(nan))
			require.NoError(t, errors.Join(cache.Append(stale, stale), cache.Truncate(0), neighbour.Append(between(k, 0, 1), between(v, 0, 1))))
			pools := []*pool.Pool{testkit.Pool(t, pool.Options{Threads: 1}), testkit.Pool(t, pool.Options{Threads: 7})}
			for first := 0; first < tokens; first = cache.Len() {
				end := min(first+pick(r, 1, 1, 1, 2, 5, 70), tokens)
				require.NoError(t, cache.Append(between(k, first, end), between(v, first, end)))
				queries := tensor.Of(1+end-first, q.Cols(), append(floats(between(q, 0, 1)), floats(between(q, first, end))...))
				a.Lengths, a.Pool = []int{1, end - first}, pick(r, pools...)
				require.NoError(t, a.ForwardCached(queries, queries, neighbour, cache))
				if a.Window > 0 {
					require.NoError(t, cache.DropBefore(cache.Len()+1-a.Window))
				}
				require.Equal(t, append(bitsOf(between(want, 0, 1)), bitsOf(between(want, first, end))...), bitsOf(queries), "tokens %d to %d", first, end)
			}
		}
	})
}

func TestMemoryIsLinearInTheTokens(t *testing.T) {
	if testing.Short() || testkit.Race {
		t.Skip("20,480 tokens are too slow for -short or the race detector")
	}
	const size = 128
	for _, tokens := range []int{2048, 20480} {
		x, y := matrix(tensor.Float32, tokens, size, constant(1)), tensor.New(tensor.Float32, tokens, size)
		heap := testkit.Allocated(func() { require.NoError(t, nn.Attention{Heads: 1, Causal: true}.Forward(y, x, x, x)) })
		assert.Less(t, heap, 2*tuning.SharedBytes+100*tokens, "the scores alone would take %d bytes", 4*tokens*tokens)

		debug.FreeOSMemory()
		before := testkit.ResidentBytes(t)
		cache, err := nn.NewCache(1, size, tensor.Float32)
		require.NoError(t, errors.Join(err, cache.Append(x, x)))
		held := testkit.ResidentBytes(t) - before
		runtime.KeepAlive(cache)
		t.Logf("%d tokens: attention allocated %d bytes, and the cache holds %d", tokens, heap, held)
		assert.InDelta(t, 2*4*size*tokens, held, 2<<20)
		require.Eventually(t, func() bool { // it has been dropped
			runtime.GC()
			return testkit.ResidentBytes(t)-before < held/2
		}, 10*time.Second, 10*time.Millisecond)
		runtime.KeepAlive(x)
	}
}

// testdata/make_golden_nn.py has computed these with PyTorch, in float64.
func TestOperatorsMatchPyTorch(t *testing.T) {
	file, err := weights.Open(filepath.Join(testkit.Root(t), "testdata", "golden-nn.safetensors"))
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	read := func(name string) tensor.Matrix {
		m, err := file.Matrix(name)
		require.NoError(t, err)
		return m
	}
	x, k, v, gain, bias := read("x"), read("k"), read("v"), floats(read("gain")), floats(read("bias"))
	rope, positions := nn.RoPE{HeadSize: 6, Frequencies: []float64{1, 0.1, 0.01}}, []int{0, 1, 2, 500, 70000}
	adjacent := rope
	adjacent.Adjacent = true
	forSubjectsThat(t, subject.isInstructionSet, func(t *testing.T, _ subject) {
		y := tensor.New(tensor.Float32, x.Rows(), x.Cols())
		check := func(name string, err error) {
			require.NoError(t, err)
			requireClose(t, rowsOf(read(name)), y, name)
		}
		check("softmax", nn.Softmax(y, x, nil))
		check("layer_norm", nn.LayerNorm(y, x, gain, bias, 1e-5, nil))
		check("rms_norm", nn.RMSNorm(y, x, gain, 1e-5, nil))
		check("swiglu", nn.Gate(y, x, read("up"), linear.SiLU, nil))
		check("rope_halves", rope.Apply(y, x, positions))
		check("rope_pairs", adjacent.Apply(y, x, positions))
		check("attention", nn.Attention{Heads: 4, KVHeads: 2}.Forward(y, x, k, v))
		check("window", nn.Attention{Heads: 4, KVHeads: 2, Causal: true, Window: 13}.Forward(y, x, k, v))
		check("band", nn.Attention{Heads: 4, KVHeads: 2, Window: 3}.Forward(y, x, k, v))
		check("biased", nn.Attention{Heads: 4, KVHeads: 2, Bias: read("relative")}.Forward(y, x, k, v))
		check("log_softmax", nn.LogSoftmax(y, x, nil))
		check("tanh", nn.Tanh(y, x, nil))
		check("add", nn.Add(y, x, read("up"), nil))
		check("scale", nn.Scale(y, x, 0.3, nil))
		check("rms_norm_heads", nn.RMSNormHeads(y, x, 6, gain[:6], 1e-5, nil))
		top := make([]int, 7*x.Rows())
		require.NoError(t, nn.TopK(top, x, 7, nil))
		for i, want := range floats(read("top_7")) {
			require.EqualValues(t, want, top[i])
		}
		check("causal", nn.Attention{Heads: 4, KVHeads: 2, Causal: true}.Forward(y, x, k, v))
	})
}
