package main

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/testing/cases"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/loadgen"
)

func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }

func TestWrongCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"": "usage:", "benchmark": "no command", "run": "-weights is missing", "info a b": `unexpected argument "b"`, "compare a": "two reports",
		"bench -m 1,0": `"0" is not a whole number`, "bench -shapes 4096": "outputs by inputs", "bench -shapes 999999x999999": "limit",
		"bench -m 9999999": "limit", "bench -types q4": "not one of", "bench -o xml": "md, csv or json", "bench -preset gpt": "bert-base",
		"bench -plot a.gif": ".svg or .png", "bench -peers mkl": "gonum", "loadgen -scenario x": "SingleStream",
		"loadgen -scenario offline -search": "Server", "loadgen -latency 100": "its unit", "loadgen -qps -1": "positive",
		"bench -decoder a -m 4": "does not go with -decoder",
	} {
		o := packmul(t, words(line)...)
		assert.Equal(t, 2, o.status, line)
		assert.Contains(t, o.stderr, want, line)
	}
	for _, c := range commands {
		assert.Contains(t, succeed(t, "help", c.name).stdout, "usage: packmul "+c.name)
	}
}

func TestInfo(t *testing.T) {
	assert.Regexp(t, `(?s)CPU .*topology .*threads .*backend \w+, kernel .*why `, succeed(t, "info").stdout)
	listing := succeed(t, "info", smallModel(t)).stdout
	assert.Regexp(t, `b\.weight +BF16 +\[1, 2\]`, listing)
	assert.Contains(t, listing, `=x|\x1b[2J<b>.weight`)
}

const quickBench = "bench -r 2 -sample 1ms "

func TestBenchSweepsEveryCombination(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the hardware's limits is too slow for -short")
	}
	o := succeed(t, words(quickBench+"-o csv -shapes 40x30 -m 1,9 -types f32,bf16 -threads 1,2 -cpu-strict 0,1 -peers gonum,repack")...)
	records, err := csv.NewReader(strings.NewReader(o.stdout)).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 1+16)
	assert.Equal(t, []string{"vs_gonum", "vs_repack"}, records[0][len(records[0])-2:])
	assert.Contains(t, o.stderr, "[16/16]")

	dir := t.TempDir()
	report := testkit.Write(t, dir, "a.json", []byte(succeed(t, words(quickBench+"-o json -shapes 40x30 -m 3")...).stdout))
	assert.Regexp(t, `40×30 .* 1\.00× \| +noise`, succeed(t, "compare", report, report).stdout)
	assert.Contains(t, packmul(t, "compare", report, smallModel(t)).stderr, "not a benchmark report")
}

func TestBenchTimesAWholeDecoder(t *testing.T) {
	if level, _ := isa.Selected(); testing.Short() || level == isa.Portable {
		t.Skip("measuring the hardware's limits needs assembly, and is too slow for -short")
	}
	o := succeed(t, words("bench -r 1 -threads 1,2 -decoder", cases.Dir(t, "llama"))...)
	assert.Regexp(t, `(?s)plain read.*\n\| 1 \| [1-9].*% \|\n\| 2 \| [1-9].*% \|\n$`, o.stdout)
}

func TestNamesFromAFileStayText(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the hardware's limits is too slow for -short")
	}
	picture := filepath.Join(t.TempDir(), "plot.svg")
	args := words(quickBench+"-m 2 -peers none -model", smallModel(t))
	assert.Contains(t, succeed(t, append(args, "-plot", picture)...).stdout, `=x\|\\x1b\[2J\<b>`)
	assert.Contains(t, succeed(t, append(args, "-o", "csv")...).stdout, `,'=x|\x1b[2J<b>,`)
	svg, err := os.ReadFile(picture)
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(svg, new(struct{})))
	assert.Contains(t, string(svg), "&lt;b&gt;")
}

func TestLoadgen(t *testing.T) {
	dir, model := t.TempDir(), smallModel(t)
	conf := testkit.Write(t, dir, "user.conf", []byte("model.*.min_duration = 50\n*.Server.target_qps = 5000\n*.*.target_latency = 20s\n*.*.min_query_count = 9"))
	for flags, samples := range map[string]int{
		"-streams 2 -batch 4 -issue-threads 2": 1, "-scenario single-stream -rows 3": 1, "-scenario MultiStream -batch 3": 8,
		"-scenario offline -qps 1e5 -streams 2": 5500,
	} {
		o := succeed(t, words("loadgen -layers a:gelu,b -min-queries 700 "+flags, "-model", model, "-conf", conf, "-outdir", dir)...)
		summary, err := os.ReadFile(filepath.Join(dir, "mlperf_log_summary.txt"))
		require.NoError(t, err)
		assert.Equal(t, o.stdout, string(summary))

		var r loadgen.Result
		stored, err := os.ReadFile(filepath.Join(dir, "mlperf_log_summary.json"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(stored, &r))
		assert.Equal(t, [2]int{r.Issued, samples}, [2]int{r.Completed, r.Settings.SamplesPerQuery}, flags)
		assert.GreaterOrEqual(t, r.Completed*samples, 700)
		assert.True(t, r.Valid || r.Settings.Scenario == loadgen.Offline, "%s: %v", flags, r.Reasons)
	}
	o := packmul(t, "loadgen", "-conf", testkit.Write(t, dir, "bad.conf", []byte("\n*.Server.qps = many")))
	assert.Equal(t, 1, o.status)
	assert.Contains(t, o.stderr, "bad.conf:2: ")
}

func TestLoadgenSearchThatNoRatePasses(t *testing.T) {
	picture := filepath.Join(t.TempDir(), "latency.png")
	o := succeed(t, words("loadgen -latency 1ns -qps 32000 -min-duration 10ms -layers a", "-model", smallModel(t), "-plot", picture)...)
	assert.Contains(t, o.stdout, "No rate was valid, down to 2000 QPS")
	png, err := os.ReadFile(picture)
	require.NoError(t, err)
	assert.Equal(t, "\x89PNG", string(png[:4]))
}

func FuzzFlagValues(f *testing.F) {
	f.Add("14336x4096")
	f.Add("fc1:gelu-tanh")
	f.Fuzz(func(t *testing.T, s string) {
		if layer, err := parseShape(s); err == nil {
			require.True(t, layer.N > 0 && layer.K > 0 && float64(layer.N)*float64(layer.K) <= maxElements)
		}
		if product, err := parseProduct(s); err == nil {
			require.Positive(t, min(product.M, product.K, product.N))
		}
		if layer, err := parseLayerName(s); err == nil {
			require.True(t, layer.name != "" && strings.Contains(s, layer.name))
		}
	})
}

func TestEveryCommandTakesPackedLayers(t *testing.T) {
	model, packed := smallModel(t), filepath.Join(t.TempDir(), "layers")
	assert.Contains(t, succeed(t, "pack", "-weights", model, "-output", packed).stderr, "[4/4] gpt")
	assert.Regexp(t, `(?s)\\x1b.*b +bfloat16 +\[1, 2\] +plain.*4 packed layers`, succeed(t, "info", packed).stdout)
	x := inputFile(t, []float32{1, 1, 1}, 3)
	y, _ := runOn(t, packed, "a:relu,b.weight", x)
	assert.Equal(t, []float32{32}, y.Data)
	refuse(t, `nearest is "gpt"`, packed, "gtp", x)
	refuse(t, "already [out, in]", packed, "gpt", x, "-transposed")
	assert.Contains(t, packmul(t, "pack", model, model).stderr, "part of the checkpoint")
	if testing.Short() {
		t.Skip("bench and loadgen are too slow for -short")
	}
	assert.Contains(t, succeed(t, words(quickBench+"-m 2 -model", packed)...).stdout, "gpt")
	assert.Contains(t, succeed(t, words("loadgen -scenario single-stream -min-duration 1ms -model", packed)...).stderr, "layers 4")
}

func TestBenchTimesProductsAndPackings(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the hardware's limits is too slow for -short")
	}
	assert.Regexp(t, `(?s)vs gonum.*vs packed.*7×5 \| +3 \| +kn .* nk `, succeed(t, words(quickBench+"-mul 3x5x7")...).stdout)
	if !testkit.CompactsOnOneThread() || os.Getenv("PACKMUL_BACKEND") == "onednn" {
		t.Skip("weights are not compact by default here")
	}
	table := succeed(t, words(quickBench+"-shapes 1536x2048 -m 1 -types bf16 -cached -packing auto,plain -peers none")...).stdout
	assert.Regexp(t, `(?s)compact.*% FMA.*plain`, table)
}
