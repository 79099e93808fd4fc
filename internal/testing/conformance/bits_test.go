package conformance

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func TestRowDependsOnNeitherBatchNorThreads(t *testing.T) {
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		r := seeded(3)
		rows, n, k := scaled(300, 20), scaled(330, 70), scaled(4500, 2100)
		x := matrix(tensor.Float32, rows, k, r.uniform)
		for i, dtype := range dtypes {
			opts := linear.Options{Activation: []linear.Activation{linear.None, linear.GELU, linear.SiLU}[i]}
			layer := s.newLayer(t, matrix(dtype, n, k, r.uniform), vector(n, r.uniform), opts)
			all := tensor.New(tensor.Float32, rows, n)
			require.NoError(t, layer.Forward(all, x))
			for _, threads := range []int{1, 3, 16} {
				call := linear.Call{Pool: testkit.Pool(t, pool.Options{Threads: threads})}
				for _, m := range scaled([]int{1, 2, 3, 4, 5, 6, 7, 31, 130}, []int{1, 2, 3, 7}) {
					first, y := r.IntN(rows-m), tensor.New(tensor.Float32, m, n)
					require.NoError(t, layer.ForwardWith(y, x.Slice(first, first+m, 0, k), call))
					require.Equal(t, bitsOf(all.Slice(first, first+m, 0, n)), bitsOf(y), "M=%d on %d threads", m, threads)
				}
			}
		}
	})
}

// A layer that outgrows the caches has tiles of its own for a few rows, and many threads cut it more finely.
func TestFewRowsOfALargeLayerHaveTheBitsOfABatch(t *testing.T) {
	const rows, n, k = 19, 1470, 2048
	r := seeded(7)
	x, before := matrix(tensor.Float32, rows, k, r.uniform), matrix(tensor.Float32, rows, n, r.uniform)
	pattern := tensor.Data[float32](matrix(tensor.Float32, 1, 50021, r.uniform))
	w := tensor.Of(n, k, slices.Repeat(pattern, 1+n*k/len(pattern))[:n*k])
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		pools := []*pool.Pool{testkit.Pool(t, pool.Options{Threads: 2}), testkit.Pool(t, pool.Options{Threads: 64, Poll: -1})}
		for _, dtype := range dtypes {
			if (s.compact || s.isBF16()) && dtype != tensor.BFloat16 {
				continue
			}
			layer := s.newLayer(t, w.Convert(dtype), vector(n, r.uniform), linear.Options{PlainPacking: !s.compact})
			run := func(m int, call linear.Call) tensor.Matrix {
				y := before.Slice(0, m, 0, n).Convert(tensor.Float32)
				require.NoError(t, layer.ForwardWith(y, x.Slice(0, m, 0, k), call))
				return y
			}
			for _, accumulate := range []bool{false, true} {
				all := run(rows, linear.Call{Accumulate: accumulate})
				for _, m := range scaled([]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13}, []int{1, 7}) {
					for _, p := range pools {
						got := run(m, linear.Call{Pool: p, Accumulate: accumulate})
						require.Equal(t, bitsOf(all.Slice(0, m, 0, n)), bitsOf(got), "%v, M=%d on %d threads", dtype, m, p.Options().Threads)
					}
				}
			}
		}
	})
}

func TestSameBitsOnEveryInstructionSet(t *testing.T) {
	golden, err := os.ReadFile(filepath.Join(testkit.Root(t), "testdata", "same-bits.sha256"))
	require.NoError(t, err)
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		require.Equal(t, strings.TrimSpace(string(golden)), s.exact().hashOfBits(t))
	})
}

// Each kind of CPU sums bfloat16 in an order of its own.
func TestBF16MathKeepsItsBitsOnEachInstructionSet(t *testing.T) {
	hashes := map[string]string{
		"avx512bf16": "49a3f35038c4316291ab43ffb3d223e10509801bfa9a7cdacff0b0af8ac58ee7",
		"neonbf16":   "89fabdd521cbd56ab0e2628a568a012e0e16e5704f5f0d6ad4189890dfdc346b",
	}
	forSubjectsThat(t, func(s subject) bool { return s.sameBits() && s.isBF16() }, func(t *testing.T, s subject) {
		if hashes[s.isa] == "" {
			t.Skipf("no hash has been recorded on %s, and this CPU's is %s", s.isa, s.hashOfBits(t))
		}
		require.Equal(t, hashes[s.isa], s.hashOfBits(t))
	})
}

func (s subject) hashOfBits(t *testing.T) string {
	r, hash := seeded(4), sha256.New()
	for _, dtype := range dtypes {
		for _, shape := range [][3]int{{1, 300, 131}, {2, 150, 67}, {3, 150, 66}, {13, 71, 2301}} {
			m, n, k := shape[0], shape[1], shape[2]
			opts := linear.Options{Activation: pick(r, linear.None, linear.ReLU)}
			layer := s.newLayer(t, matrix(dtype, n, k, r.uniform), vector(n, r.uniform), opts)
			y := matrix(tensor.Float32, m, n, r.uniform)
			x := matrix(tensor.Float32, m, k, r.uniform)
			require.NoError(t, layer.ForwardWith(y, x, linear.Call{Accumulate: m == 3}))
			require.NoError(t, binary.Write(hash, binary.LittleEndian, bitsOf(y)))
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// The products of 16-bit weights and such an x are exact in float32, so plain sums are the fused chain.
func TestOutputIsOneChainFromTheBias(t *testing.T) {
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		s = s.exact()
		const m, n, k = 7, 21, 2500
		r := seeded(5)
		w, x, bias := matrix(tensor.BFloat16, n, k, r.uniform), matrix(tensor.BFloat16, m, k, r.uniform), vector(n, r.uniform)
		want, y := tensor.New(tensor.Float32, m, n), tensor.New(tensor.Float32, m, n)
		for i := range m {
			for j, sum := range bias {
				for c := range k {
					sum += x.At(i, c) * w.At(j, c)
				}
				set(want, i, j, sum)
			}
		}
		require.NoError(t, s.newLayer(t, w.Convert(tensor.Float32), bias, linear.Options{}).Forward(y, x))
		require.Equal(t, bitsOf(want), bitsOf(y))
	})
}

// Signals stop a kernel at any instruction, and may move its goroutine to another thread between two calls.
func TestCollectorAndProfilerChangeNoBit(t *testing.T) {
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		const m, n, k = 19, 130, 1100
		r := seeded(6)
		layer, x := s.newLayer(t, matrix(tensor.BFloat16, n, k, r.uniform), nil, linear.Options{}), matrix(tensor.Float32, m, k, r.uniform)
		want, y := tensor.New(tensor.Float32, m, n), tensor.New(tensor.Float32, m, n)
		require.NoError(t, layer.Forward(want, x))
		underCollection := func() {
			var done atomic.Bool
			go func() {
				for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
					runtime.GC()
				}
				done.Store(true)
			}()
			for last := false; !last; last = done.Load() {
				require.NoError(t, layer.Forward(y, x))
				require.True(t, bytes.Equal((*view.Matrix)(&want).Bytes(), (*view.Matrix)(&y).Bytes()))
			}
		}
		for round := 0; !profileNames(t, "gemm", underCollection); round++ {
			require.Less(t, round, 100, "the profiler never stopped a tile")
		}
	})
}

// profileNames profiles some work, and reports whether it was ever stopped in a function whose name holds the word.
func profileNames(t *testing.T, word string, work func()) bool {
	var compressed bytes.Buffer
	if err := pprof.StartCPUProfile(&compressed); err != nil {
		work()
		t.Skip("the bits held, but go test is profiling already, so where it stopped cannot be seen")
	}
	defer pprof.StopCPUProfile()
	work()
	pprof.StopCPUProfile()
	reader, err := gzip.NewReader(&compressed)
	require.NoError(t, err)
	profile, err := io.ReadAll(reader)
	require.NoError(t, err)
	return bytes.Contains(profile, []byte(word))
}
