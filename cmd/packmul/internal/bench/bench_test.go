package bench

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

func version1(t testing.TB) ([]byte, *Report) {
	content, err := os.ReadFile("testdata/report-v1.json")
	require.NoError(t, err)
	report, err := ReadReport(bytes.NewReader(content))
	require.NoError(t, err)
	return content, report
}

func TestFiguresOfAVersion1Report(t *testing.T) {
	content, report := version1(t)
	var table, again strings.Builder
	require.NoError(t, report.WriteMarkdown(&table))
	assert.Regexp(t, `1.00 ms \| +1% \| +4.0 \| +8.0 \| 80% read \| +3.00×`, table.String())
	assert.Regexp(t, `5.00 ms \| 40% \| +80.0 \| +1.6 \| +80% FMA \| +n/a`, table.String())
	require.NoError(t, report.WriteJSON(&again))
	assert.JSONEq(t, string(content), again.String())

	_, err := ReadReport(strings.NewReader(`{"format": "packmul-bench", "version": 2, "rows": {}}`))
	assert.ErrorContains(t, err, "version 2")
}

func TestCompareTellsChangeFromNoise(t *testing.T) {
	_, before := version1(t)
	_, after := version1(t)
	for _, row := range after.Rows {
		for i := range row.Seconds {
			row.Seconds[i] /= 1.25
		}
	}
	var forwards, backwards strings.Builder
	require.NoError(t, Compare(&forwards, before, after))
	assert.Regexp(t, `(?s)1.25× \| +faster.*1.25× \| +noise.*1 of 2 cases`, forwards.String())
	require.NoError(t, Compare(&backwards, after, before))
	assert.Regexp(t, `0.80× \| +slower`, backwards.String())
	assert.ErrorContains(t, Compare(io.Discard, before, &Report{}), "no case in common")
}

func TestCheckerCatchesOneWrongElement(t *testing.T) {
	w, x, y := measure.Generate(tensor.Float32, 300, 200, 1), measure.Generate(tensor.Float32, 5, 200, 2), tensor.New(tensor.Float32, 5, 300)
	layer, err := linear.New(w, nil, nil)
	require.NoError(t, err)
	require.NoError(t, layer.Forward(y, x))
	require.NoError(t, newChecker(w).check(y, x, arithmetic.Float32))
	tensor.Data[float32](y)[1000] += 0.01
	require.ErrorContains(t, newChecker(w).check(y, x, arithmetic.Float32), "row 3")
}

func FuzzReadReport(f *testing.F) {
	content, _ := version1(f)
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		if report, err := ReadReport(bytes.NewReader(content)); err == nil && len(report.Rows) > 0 {
			var table strings.Builder
			require.NoError(t, Compare(&table, report, report))
			require.NotContains(t, table.String(), "\x1b")
		}
	})
}

// BenchmarkServingMix passes a server's mix of batches through a Llama-3.1-8B
// block: one prompt of 128 tokens for every eight steps of decoding.
func BenchmarkServingMix(b *testing.B) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		b.Run(dtype.String(), func(b *testing.B) { servingMix(b, dtype) })
	}
}

func servingMix(b *testing.B, dtype tensor.DType) {
	mix := []int{128, 1, 2, 4, 4, 8, 8, 16, 16}
	opts := linear.Options{Backend: linear.Fallback, Pool: pool.Default()}
	var once, everyCall []engine
	var shapes []Layer
	for _, layer := range Presets["llama-3.1-8b"] {
		w := measure.Generate(dtype, layer.N, layer.K, 1)
		packed, err := loadPackmul(workload{w: w, opts: opts})
		require.NoError(b, err)
		repacked, err := loadRepacking(workload{w: w, opts: opts})
		require.NoError(b, err)
		b.Cleanup(packed.close)
		b.Cleanup(repacked.close)
		once, everyCall, shapes = append(once, packed), append(everyCall, repacked), append(shapes, layer)
	}
	x, y := measure.Generate(tensor.Float32, 128, 14336, 2), tensor.New(tensor.Float32, 128, 14336)
	serve := func(engines []engine) func() {
		return func() {
			for _, m := range mix {
				for i, e := range engines {
					require.NoError(b, e.prepare(y.Slice(0, m, 0, shapes[i].N), x.Slice(0, m, 0, shapes[i].K)))
				}
			}
		}
	}
	b.ReportMetric(testkit.TimeRatio(b, serve(everyCall), serve(once)), "×-packing-once")
}

// BenchmarkHalfWidthWeights compares the types at M = 1 in turn, which packmul bench does one after the other.
func BenchmarkHalfWidthWeights(b *testing.B) {
	x, y := measure.Generate(tensor.Float32, 1, 4096, 2), tensor.New(tensor.Float32, 1, 14336)
	forward := func(dtype tensor.DType) func() {
		p, err := loadPackmul(workload{w: measure.Generate(dtype, 14336, 4096, 1), opts: linear.Options{Backend: linear.Fallback, PlainPacking: true}})
		require.NoError(b, err)
		b.Cleanup(p.close)
		return func() { require.NoError(b, p.prepare(y, x)) }
	}
	b.ReportMetric(testkit.TimeRatio(b, forward(tensor.Float32), forward(tensor.BFloat16)), "×-float32")
}

func TestReportsOfEachReleaseOpen(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testkit.Root(t), "testdata/release/*/bench.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		stored, err := os.ReadFile(path)
		require.NoError(t, err)
		report, err := ReadReport(bytes.NewReader(stored))
		require.NoError(t, err)
		var again strings.Builder
		require.NoError(t, report.WriteJSON(&again))
		assert.JSONEq(t, string(stored), again.String())
	}
}

func TestEfficiencyIsRelativeToTheFewestThreads(t *testing.T) {
	report := newReport()
	for _, run := range []struct {
		m, threads int
		seconds    float64
	}{{1, 2, 6}, {1, 8, 2}, {16, 2, 40}, {16, 8, 20}} {
		report.Rows = append(report.Rows, Row{Case: Case{N: 8, K: 8, M: run.m, Threads: run.threads}, Seconds: []float64{run.seconds}})
	}
	var table strings.Builder
	require.NoError(t, report.WriteMarkdown(&table))
	assert.Regexp(t, `(?s)efficiency.* 100% \|\n.* 75% \|\n.* 100% \|\n.* 50% \|\n`, table.String())
}
