package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/cmd/packmul/internal/npy"
	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/tensor"
)

type outcome struct {
	status         int
	stdout, stderr string
}

func packmul(t *testing.T, args ...string) outcome {
	var stdout, stderr strings.Builder
	status := dispatch(t.Context(), args, nil, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func succeed(t *testing.T, args ...string) outcome {
	t.Helper()
	o := packmul(t, args...)
	require.Zero(t, o.status, "%v: %s", args, o.stderr)
	return o
}

type array struct {
	Shape []int
	Data  []float32
}

func readArray(t *testing.T, path string) array {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer closeAll(file)
	x, err := openInput(file)
	require.NoError(t, err)
	a := array{x.Shape(), make([]float32, x.RowsLeft()*x.Width())}
	require.NoError(t, x.ReadRows(a.Data))
	return a
}

// runOn returns the result of packmul run, and what it said.
func runOn(t *testing.T, weights, layers, input string, more ...string) (array, string) {
	t.Helper()
	output := filepath.Join(t.TempDir(), "y.npy")
	o := succeed(t, append([]string{"run", "-weights", weights, "-layers", layers, "-input", input, "-output", output}, more...)...)
	return readArray(t, output), o.stderr
}

// refuse checks that packmul run fails with the message, and leaves the output as it was.
func refuse(t *testing.T, want, weights, layers, input string, more ...string) {
	t.Helper()
	dir := t.TempDir()
	output := testkit.Write(t, dir, "y.npy", []byte("precious"))
	o := packmul(t, append([]string{"run", "-weights", weights, "-layers", layers, "-input", input, "-output", output}, more...)...)
	assert.NotZero(t, o.status)
	assert.Contains(t, o.stderr, want)
	content, err := os.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, "precious", string(content))
}

func smallModel(t *testing.T) string {
	return testkit.Write(t, t.TempDir(), "model.safetensors", checkpoint.Safetensors(0,
		checkpoint.Of("a.weight", tensor.Of(2, 3, []float32{1, 2, 3, -1, -2, -3})),
		checkpoint.Of("a.bias", tensor.Of(1, 2, []float32{10, 1}), 2),
		checkpoint.Of("b.weight", tensor.Of(1, 2, []float32{2, 5}).Convert(tensor.BFloat16)),
		checkpoint.Of("gpt.weight", tensor.Of(3, 2, []float32{1, -1, 2, -2, 3, -3})),
		checkpoint.Of("=x|\x1b[2J<b>.weight", tensor.New(tensor.Float16, 4, 4))))
}

func inputFile(t *testing.T, data []float32, shape ...int) string {
	var b bytes.Buffer
	require.NoError(t, npy.WriteHeader(&b, shape))
	require.NoError(t, npy.WriteValues(&b, data))
	return testkit.Write(t, t.TempDir(), "x.npy", b.Bytes())
}

func TestRun(t *testing.T) {
	model, x := smallModel(t), inputFile(t, []float32{1, 1, 1, 0, 0, -1}, 2, 1, 3)
	for _, flags := range []string{
		"", "-threads 1 -threads-batch 2 -reserve=0 -poll 0 -prio -1", "-cpu-strict 1 -reserve -threads 1", "-cpu-range 0-8191",
		"-threads -1 -threads-batch -1 -cpu-range 0- -cpu-mask 0x0", "-cpu-range -8191",
	} {
		y, _ := runOn(t, model, "a:relu, b", x, strings.Fields(flags)...)
		assert.Equal(t, array{Shape: []int{2, 1, 1}, Data: []float32{32, 34}}, y, flags)
	}
	y, _ := runOn(t, model, "gpt.weight", inputFile(t, slices.Repeat([]float32{1, 1, 1}, 2500), 2500, 3), "-transposed")
	assert.Equal(t, slices.Repeat([]float32{6, -6}, 2500), y.Data)

	refuse(t, "pass -transposed", model, "gpt", x)
	refuse(t, "leave out -transposed", model, "a", x, "-transposed")
	refuse(t, "a gives 2 values, but a takes 3", model, "a,a", x)
	refuse(t, `nearest is "gpt.weight"`, model, "gtp", x)
	refuse(t, "not one of none, relu", model, "a:mish", x)
	refuse(t, "a single number", model, "a", inputFile(t, []float32{1}))
	refuse(t, "NumPy array", x, "a", x)
	refuse(t, "from 0 to 100", model, "a", x, "-poll", "101")
	refuse(t, "none of the CPUs", model, "a", x, "-cpu-range", "8000-8001")
	refuse(t, "no folder", model, "a", x, "-output", filepath.Join(t.TempDir(), "no", "y.npy"))
}

func TestMNIST(t *testing.T) {
	want, labels := readArray(t, testkit.Shared(t, "mnist/logits.npy")), readArray(t, testkit.Shared(t, "mnist/labels.npy"))
	files := []string{"mnist/mnist-fc-f32.safetensors", "mnist/mnist-fc-f32.gguf"}
	if testing.Short() {
		files = files[:1]
	}
	for _, file := range files {
		y, said := runOn(t, testkit.Shared(t, file), "fc1:relu,fc2", testkit.Shared(t, "mnist/images.npy"))
		require.Equal(t, want.Shape, y.Shape)
		require.InDeltaSlice(t, want.Data, y.Data, 1e-4)
		right := 0
		for i, label := range labels.Data {
			if logits := y.Data[10*i:][:10]; logits[int(label)] == slices.Max(logits) {
				right++
			}
		}
		assert.Equal(t, 984, right)
		assert.Equal(t, acl.Supported() && os.Getenv("PACKMUL_BACKEND") != "fallback", strings.Contains(said, ":acl"), said)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	in := func(name string) string { return testkit.Shared(t, "files/"+name) }
	model, x, want := in("fc.safetensors"), in("x.npy"), readArray(t, in("y.npy"))
	entries, err := os.ReadDir(in("same"))
	require.NoError(t, err)
	for _, entry := range entries {
		weights, input, flags, expected := in("same/"+entry.Name()), x, []string{}, want
		if strings.HasSuffix(entry.Name(), ".npy") {
			weights, input = model, weights
		}
		switch entry.Name() {
		case "x-1d.npy":
			expected = array{Shape: []int{37}, Data: want.Data[:37]}
		case "x-3d.npy":
			expected.Shape = []int{2, 3, 37}
		case "x-no-rows.npy":
			expected = array{Shape: []int{0, 37}, Data: []float32{}}
		case "transposed.safetensors":
			refuse(t, "-transposed", weights, "fc", input)
			flags = []string{"-transposed"}
		}
		y, _ := runOn(t, weights, "fc", input, flags...)
		assert.Equal(t, expected, y, entry.Name())
	}
	for name, message := range map[string]string{
		"empty.safetensors": "is empty", "lfs-pointer.safetensors": "git lfs pull", "pytorch_model.bin": "never unpickled",
		"q8_0.gguf": "quantized as Q8_0", "truncated.safetensors": "download it again", "web-page.safetensors": "web page",
	} {
		refuse(t, message, in("refuse/"+name), "fc", x)
	}
	refuse(t, "complex numbers", model, "fc", in("refuse/x-complex.npy"))
	refuse(t, "takes 53 inputs", model, "fc", in("refuse/x-wrong-width.npy"))
}

func TestLayersByAnyNameAndRank(t *testing.T) {
	values := tensor.Of(2, 2, []float32{1, 2, 3, 4})
	model := testkit.Write(t, t.TempDir(), "m", checkpoint.Safetensors(0, checkpoint.Of("conv.weight", values, 2, 2, 1, 1),
		checkpoint.Of("kernel", values), checkpoint.Of("in_proj_weight", values), checkpoint.Of("in_proj_bias", values.Slice(0, 1, 0, 2), 2)))
	for name, want := range map[string][]float32{"conv": {3, 7}, "kernel": {3, 7}, "in_proj_weight": {4, 9}} {
		y, _ := runOn(t, model, name, inputFile(t, []float32{1, 1}, 1, 2))
		assert.Equal(t, want, y.Data, name)
	}
}

func TestKnownFaultyFiles(t *testing.T) {
	for _, c := range [][2]string{{"shapes.safetensors", "conv"}, {"shapes.safetensors", "kernel"}, {"tied.safetensors", "embed"}, {"stale-index", "fc"}} {
		y, _ := runOn(t, testkit.Shared(t, "faults/"+c[0]), c[1], testkit.Shared(t, "faults/x.npy"))
		assert.Equal(t, []float32{3, 7}, y.Data, c)
	}
}

func TestLargeInputGoesInBatchesAndCanBeInterrupted(t *testing.T) {
	if testing.Short() {
		t.Skip("this input is too large for -short")
	}
	const rows, width = 1 << 16, 1024
	dir, x := t.TempDir(), inputFile(t, nil, rows, width)
	require.NoError(t, os.Truncate(x, 128+4*rows*width))
	model := testkit.Write(t, dir, "m", checkpoint.Safetensors(0, checkpoint.Of("a.weight", tensor.New(tensor.Float32, 2, width))))
	assert.Less(t, testkit.Allocated(func() { runOn(t, model, "a", x) }), 64<<20)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	output := filepath.Join(dir, "y.npy")
	assert.Equal(t, 1, dispatch(ctx, []string{"run", "-weights", model, "-layers", "a", "-input", x, "-output", output}, nil, io.Discard, io.Discard))
	assert.NoFileExists(t, output)
}

func TestModelSaysWhatItRuns(t *testing.T) {
	dir, m := t.TempDir(), tensor.New(tensor.Float32, 8, 2)
	testkit.Write(t, dir, "config.json", []byte(`{"num_experts_per_tok": 2}`))
	file, err := openModel(testkit.Write(t, dir, "model.safetensors", checkpoint.Safetensors(0,
		checkpoint.Of("model.embed_tokens.weight", m), checkpoint.Of("a.experts.up", m, 4, 2, 2), checkpoint.Of("conv.weight", m, 2, 2, 2, 2),
		checkpoint.Of("b.experts.0.w.weight", m), checkpoint.Of("b.experts.1.w.weight", m), checkpoint.Of("b.experts.2.w.weight", m))))
	require.NoError(t, err)
	defer closeAll(file)
	var notes strings.Builder
	layers, err := layersOf(file, false, &notes)
	require.NoError(t, err)
	assert.Len(t, layers, 5)
	assert.Regexp(t, `(?s)as the output layer.*2 experts of each block.*other experts: 3.*convolutions: 1`, notes.String())
}
