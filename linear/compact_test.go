package linear_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

func skipUnlessCompacts(t testing.TB) {
	if !testkit.CompactsOnOneThread() || testing.Short() {
		t.Skip("this needs an instruction set on which weights are compact by default, and is too slow for -short")
	}
}

func TestNEONTakesCompactWeightsOnlyOnManyThreads(t *testing.T) {
	if level, _ := isa.Selected(); level.Base() != isa.NEON {
		t.Skip("this needs NEON, which make test-arm emulates")
	}
	w := measure.Generate(tensor.BFloat16, 64, 512, 1)
	infoOn := func(threads int) linear.Info {
		own := testkit.Pool(t, pool.Options{Threads: threads, Poll: -1})
		return layerOf(t, w, linear.Options{Backend: linear.Fallback, Pool: own, Cold: true}).Info()
	}
	assert.Contains(t, infoOn(16).Reason, "only from 32 threads on")
	assert.True(t, infoOn(32).Compact)
}

func bitsPerWeight(layer *linear.Layer) float64 {
	return 8 * float64(layer.Info().PackedBytes) / float64(layer.In()*layer.Out())
}

func TestCompactIsChosenWhereItPays(t *testing.T) {
	skipUnlessCompacts(t)
	const n, k = 1536, 2048
	gaussian := measure.Generate(tensor.BFloat16, n, k, 1)
	changed := func(change func(values []float32)) tensor.Matrix {
		m := gaussian.Convert(tensor.Float32)
		change(tensor.Data[float32](m))
		return m
	}
	everyNth := func(step int, factor float32) func([]float32) {
		return func(values []float32) {
			for i := 0; i < len(values); i += step {
				values[i] *= factor
			}
		}
	}
	const compact = "are compact"
	for i, c := range []struct {
		w     tensor.Matrix
		plain bool
		want  string
	}{
		{w: gaussian, want: compact}, {w: gaussian.T(), want: compact},
		{w: gaussian.Convert(tensor.Float32), want: compact}, {w: gaussian.Convert(tensor.Float16), want: compact},
		{w: changed(everyNth(2, 0)), want: compact},
		{w: changed(func(values []float32) { everyNth(1, 0x1p-70)(values[5*k : 9*k]) }), want: compact},
		{w: gaussian, plain: true, want: "Options.PlainPacking"},
		{w: gaussian.Slice(0, 64, 0, k), want: "fit the cache"},
		{w: measure.Generate(tensor.Float16, n, k, 1), want: "not all bfloat16"},
		{w: changed(func(values []float32) { values[len(values)-1] = math.Pi }), want: "not all bfloat16"},
		{w: measure.Generate(tensor.BFloat16, 1, 3<<20, 1), want: "would not shrink"},
		{w: changed(func(values []float32) {
			for i := range values {
				values[i] *= float32(math.Ldexp(1, -i%61))
			}
		}), want: "exponents vary"},
	} {
		layer := layerOf(t, c.w, linear.Options{Backend: linear.Fallback, PlainPacking: c.plain})
		assert.Contains(t, layer.Info().Reason, c.want, "case %d", i)
		assert.Equal(t, c.want == compact, layer.Info().Compact, "case %d", i)
		assert.Equal(t, c.want == compact, bitsPerWeight(layer) <= 12.3, "case %d: %.2f bits", i, bitsPerWeight(layer))
	}
}

// The trained layers are small, so each is repeated until it is too large for the cache.
func TestTrainedWeightsTakeTwelveBits(t *testing.T) {
	skipUnlessCompacts(t)
	for path, names := range map[string][]string{
		"mnist/mnist-fc-f32.safetensors": {"fc1.weight", "fc2.weight"},
		"stories/stories260K-f32.gguf":   {"token_embd.weight", "blk.0.attn_q.weight", "blk.2.ffn_up.weight", "blk.4.ffn_down.weight"},
	} {
		file, err := weights.Open(testkit.Shared(t, path))
		require.NoError(t, err)
		for _, name := range names {
			w, err := file.Matrix(name)
			require.NoError(t, err)
			values := tensor.Data[tensor.BF16](w.Convert(tensor.BFloat16))
			layer := layerOf(t, tensor.Of(2048, 2048, slices.Repeat(values, 1+2048*2048/len(values))), linear.Options{Backend: linear.Fallback})
			assert.LessOrEqual(t, bitsPerWeight(layer), 12.3, "%s: %s", name, layer.Info().Reason)
			t.Logf("%s: %.2f bits", name, bitsPerWeight(layer))
		}
		require.NoError(t, file.Close())
	}
}

// BenchmarkCompact times compact and plain weights in turn, from memory.
func BenchmarkCompact(b *testing.B) {
	skipUnlessCompacts(b)
	for _, shape := range [][2]int{{4096, 4096}, {14336, 4096}, {4096, 14336}} {
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			w := measure.Generate(tensor.BFloat16, shape[0], shape[1], 1)
			compare := func(name string, m int, plain, compact []*linear.Layer) {
				b.Run(name, func(b *testing.B) {
					b.ReportMetric(testkit.TimeRatio(b, inTurn(b, plain, m), inTurn(b, compact, m)), "×-plain")
				})
			}
			plain, compact := uncachedCopies(b, w, true), uncachedCopies(b, w, false)
			compare("float32", 1, uncachedCopies(b, w.Convert(tensor.Float32), true), compact)
			for _, m := range []int{64, 128, 512} {
				compare(fmt.Sprint("M=", m), m, plain, compact)
			}
			b.Run("New", func(b *testing.B) {
				b.ReportMetric(testkit.TimeRatio(b, packer(b, w, false), packer(b, w, true)), "×-as-long")
			})
		})
	}
}

// BenchmarkFewRows holds compact weights from memory to their ideal: the longer of one row's time and the rows' share of a large batch's.
func BenchmarkFewRows(b *testing.B) {
	const batch = 132
	w := measure.Generate(tensor.BFloat16, 4096, 4096, 1)
	plain, compact := uncachedCopies(b, w, true), uncachedCopies(b, w, false)
	for m := 1; m <= 64; m++ {
		b.Run(fmt.Sprint("M=", m), func(b *testing.B) {
			next, onPlain := 0, inTurn(b, plain, m)
			calls := map[int][]func(){}
			for _, rows := range []int{1, m, batch} {
				for _, layer := range compact {
					calls[rows] = append(calls[rows], caller(b, layer, rows, linear.Call{}))
				}
			}
			timed := func(rows int) float64 {
				next++
				return float64(testkit.Time(calls[rows][next%len(compact)]))
			}
			var shares, gains []float64
			for b.Loop() {
				ideal := max(timed(batch)*float64(m)/batch, timed(1))
				took := timed(m)
				shares, gains = append(shares, 100*ideal/took), append(gains, float64(testkit.Time(onPlain))/took)
			}
			b.ReportMetric(measure.Median(shares), "%-of-ideal")
			b.ReportMetric(measure.Median(gains), "×-plain")
		})
	}
}

// uncachedCopies returns enough layers that each has left the caches before its next call.
func uncachedCopies(b *testing.B, w tensor.Matrix, plain bool) (layers []*linear.Layer) {
	for bytes := 0; bytes < measure.UncachedBytes(); {
		layer := layerOf(b, w, linear.Options{Backend: linear.Fallback, PlainPacking: plain})
		layers, bytes = append(layers, layer), bytes+int(layer.Info().PackedBytes)
	}
	return layers
}

// inTurn returns a function that calls the next of the layers each time.
func inTurn(b *testing.B, layers []*linear.Layer, m int) func() {
	var calls []func()
	for _, layer := range layers {
		calls = append(calls, caller(b, layer, m, linear.Call{}))
		calls[len(calls)-1]()
	}
	next := 0
	return func() { next++; calls[next%len(calls)]() }
}

func packer(b *testing.B, w tensor.Matrix, plain bool) func() {
	return func() {
		layer, err := linear.New(w, nil, &linear.Options{Backend: linear.Fallback, PlainPacking: plain})
		require.NoError(b, err)
		require.NoError(b, layer.Close())
	}
}

func BenchmarkPackingTransposed(b *testing.B) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		b.Run(dtype.String(), func(b *testing.B) {
			w := measure.Generate(dtype, 4096, 4096, 1)
			b.ReportMetric(testkit.TimeRatio(b, packer(b, w.T(), true), packer(b, w, true)), "×-as-long")
		})
	}
}

func BenchmarkMapped(b *testing.B) {
	w, path := measure.Generate(tensor.BFloat16, 4096, 4096, 1), filepath.Join(b.TempDir(), "layers")
	var packed, mapped []*linear.Layer
	byName := map[string]*linear.Layer{}
	for i := range 1 + measure.UncachedBytes()/(4096*4096*3/2) {
		packed = append(packed, layerOf(b, w, linear.Options{Backend: linear.Fallback}))
		byName[fmt.Sprint(i)] = packed[i]
	}
	require.NoError(b, linear.Save(path, byName, nil))
	file, err := linear.Open(path)
	require.NoError(b, err)
	defer file.Close()
	for name := range byName {
		layer, err := file.Layer(name, &linear.Options{Backend: linear.Fallback})
		require.NoError(b, err)
		mapped = append(mapped, layer)
	}
	for _, m := range []int{1, 16, 128} {
		b.Run(fmt.Sprint("M=", m), func(b *testing.B) {
			b.ReportMetric(testkit.TimeRatio(b, inTurn(b, packed, m), inTurn(b, mapped, m)), "×-packed")
		})
	}
}
