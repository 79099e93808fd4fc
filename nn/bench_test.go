package nn_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

// A speedCase is one call, as peers/operators.py makes it on PyTorch too.
type speedCase struct {
	name    string
	prepare func() func() error
}

func values(rows, cols int) tensor.Matrix {
	return measure.Generate(tensor.Float32, rows, cols, uint64(rows))
}

func rowwise(name string, rows, cols int, call func(y, x tensor.Matrix, gain []float32) error) speedCase {
	return speedCase{fmt.Sprintf("%s/%dx%d", name, rows, cols), func() func() error {
		y, x, gain := values(rows, cols), values(rows, cols), tensor.Data[float32](values(1, cols))
		return func() error { return call(y, x, gain) }
	}}
}

// attention has so many sequences, heads, KV heads, tokens and values in a head.
func attention(causal bool, sequences, heads, kvHeads, tokens, size int) speedCase {
	name := fmt.Sprintf("%s/%dx%dx%dx%dx%d", map[bool]string{false: "attention", true: "causal"}[causal], sequences, heads, kvHeads, tokens, size)
	return speedCase{name, func() func() error {
		a, rows := nn.Attention{Heads: heads, KVHeads: kvHeads, Causal: causal, Lengths: slices.Repeat([]int{tokens}, sequences)}, sequences*tokens
		y, q, k, v := values(rows, heads*size), values(rows, heads*size), values(rows, kvHeads*size), values(rows, kvHeads*size)
		return func() error { return a.Forward(y, q, k, v) }
	}}
}

func decode(kvHeads, tokens, size int, dtype tensor.DType) speedCase {
	const heads = 32
	return speedCase{fmt.Sprintf("decode/1x%dx%dx%dx%d", heads, kvHeads, tokens, size), func() func() error {
		y, q, k := values(1, heads*size), values(1, heads*size), values(256, kvHeads*size)
		cache, err := nn.NewCache(kvHeads, size, dtype)
		for err == nil && cache.Len() < tokens {
			err = cache.Append(k, k)
		}
		return func() error {
			return cmp.Or(err, nn.Attention{Heads: heads, KVHeads: kvHeads}.ForwardCached(y, q, cache))
		}
	}}
}

func BenchmarkOperators(b *testing.B) {
	softmax := func(y, x tensor.Matrix, _ []float32) error { return nn.Softmax(y, x, nil) }
	layerNorm := func(y, x tensor.Matrix, gain []float32) error { return nn.LayerNorm(y, x, gain, gain, 1e-5, nil) }
	for _, c := range []speedCase{
		rowwise("softmax", 1536, 128, softmax), rowwise("softmax", 512, 2048, softmax), rowwise("softmax", 16, 32000, softmax),
		rowwise("layer_norm", 128, 384, layerNorm), rowwise("layer_norm", 4096, 384, layerNorm), rowwise("layer_norm", 512, 4096, layerNorm),
		attention(false, 1, 12, 12, 128, 32), attention(false, 32, 12, 12, 128, 32), attention(false, 1, 12, 12, 512, 64),
		attention(true, 1, 32, 4, 512, 64), attention(true, 1, 32, 32, 2048, 64), attention(true, 1, 32, 8, 1024, 128),
		decode(4, 2048, 64, tensor.Float32), decode(32, 8192, 128, tensor.Float32),
	} {
		b.Run(c.name, func(b *testing.B) {
			for call := c.prepare(); b.Loop(); {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkLimits measures the hardware's limits after each call.
func BenchmarkLimits(b *testing.B) {
	limits, err := measure.NewLimits()
	require.NoError(b, err)
	if limits == nil {
		b.Skip("there is no assembly to measure the limits with")
	}
	defer limits.Close()
	run := func(name string, c speedCase, flops, bytes float64) {
		b.Run(name, func(b *testing.B) {
			var shares []float64
			for call := c.prepare(); b.Loop(); {
				took := float64(testkit.Time(func() { require.NoError(b, call()) }))
				gflops, gbps, err := limits.Measure(pool.Default())
				require.NoError(b, err)
				shares = append(shares, 100*max(flops/took/gflops, bytes/took/gbps))
			}
			b.ReportMetric(measure.Median(shares), "%-of-limit")
		})
	}
	run("causal-FMA", attention(true, 1, 32, 32, 2048, 64), 4*32*64*2048*2049/2, 0)
	run("decode-reads-float32", decode(32, 8192, 128, tensor.Float32), 0, 2*32*8192*128*4)
	run("decode-reads-float16", decode(32, 16384, 128, tensor.Float16), 0, 2*32*16384*128*2)
	run("decode-reads-64", decode(32, 16384, 64, tensor.Float32), 0, 2*32*16384*64*4)
}

// BenchmarkWindow reports how many times faster a window of 512 is than all 8,192 tokens.
func BenchmarkWindow(b *testing.B) {
	x, y := values(8192, 8*64), values(8192, 8*64)
	with := func(window int) func() {
		return func() { require.NoError(b, nn.Attention{Heads: 8, Causal: true, Window: window}.Forward(y, x, x, x)) }
	}
	b.ReportMetric(testkit.TimeRatio(b, with(0), with(512)), "×-full")
}

// BenchmarkFork compares forking 4,096 tokens with appending them to memory that is already there.
func BenchmarkFork(b *testing.B) {
	x := values(4096, 8*128)
	cache, err := nn.NewCache(8, 128, tensor.Float16)
	require.NoError(b, err)
	defer cache.Close()
	fork := func() {
		fork, err := cache.Fork()
		require.NoError(b, err)
		require.NoError(b, fork.Close())
	}
	fill := func() {
		require.NoError(b, cache.Truncate(0))
		require.NoError(b, cache.Append(x, x))
	}
	b.ReportMetric(100*testkit.TimeRatio(b, fork, fill), "%-of-appending")
}

func BenchmarkTop50Of250000(b *testing.B) {
	x, top := values(1, 250_000), make([]int, 50)
	for b.Loop() {
		require.NoError(b, nn.TopK(top, x, len(top), nil))
	}
}
