package weights_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

func TestTensorsOfAnyRank(t *testing.T) {
	all := []float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	stack := checkpoint.Of("stack", tensor.Of(1, 12, all).Convert(tensor.BFloat16), 2, 3, 1, 2)
	for _, content := range eachFormat(append(slices.Clone(others), stack, bias)...) {
		f := openBytes(t, content)
		check := func(rows int, want ...float32) func(tensor.Matrix, error) {
			return func(m tensor.Matrix, err error) {
				require.NoError(t, err)
				assert.Equal(t, rows, m.Rows())
				assert.Equal(t, want, tensor.Data[float32](m.Convert(tensor.Float32)))
			}
		}
		check(1, 9, 10)(f.MatrixAt("stack", 1, 1))
		check(2, all...)(f.Flattened("stack"))
		check(2, 7, 8)(f.Flattened("fc.bias"))
		check(1, 0)(f.Flattened("scalar"))
		for want, index := range map[string][]int{"Flattened": nil, "takes 2 indices": {1}, "no matrix at [0 3]": {0, 3}, "at [-1 0]": {-1, 0}} {
			_, err := f.MatrixAt("stack", index...)
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestTiedTensorIsFollowed(t *testing.T) {
	f := openBytes(t, checkpoint.RawSafetensors(
		`{"__metadata__":{"embed":"head","loop":"loop"},"head":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}`, checkpoint.Encode(float32(3))))
	m, err := f.Matrix("embed")
	require.NoError(t, err)
	assert.Equal(t, float32(3), m.At(0, 0))
	_, err = f.Matrix("loop")
	assert.ErrorIs(t, err, weights.ErrNotFound)
}

func TestFoldersAsHuggingFaceLaysThemOut(t *testing.T) {
	cache := t.TempDir()
	snapshot := filepath.Join(cache, "snapshots", "0a1b")
	require.NoError(t, errors.Join(os.MkdirAll(snapshot, 0o700), os.Mkdir(filepath.Join(cache, "refs"), 0o700)))
	testkit.Write(t, cache, "refs/main", []byte("0a1b"))
	testkit.Write(t, snapshot, "model.safetensors.index.json", []byte(`{"weight_map":{"fc.weight":"stale.safetensors"}}`))
	testkit.Write(t, snapshot, "model.safetensors", checkpoint.Safetensors(0, weight, bias))
	checkLayer(t, open(t, snapshot), tensor.Float32)
	checkLayer(t, open(t, cache), tensor.Float32)
}

func TestFileThatIsCutWhileOpen(t *testing.T) {
	path := testkit.Write(t, t.TempDir(), "m", checkpoint.GGUF{Alignment: 32, Tensors: []checkpoint.Tensor{weight}}.Bytes())
	f := open(t, path)
	require.NoError(t, os.Truncate(path, 10))
	_, err := f.Matrix("fc.weight")
	assert.ErrorContains(t, err, "has changed")
	_, err = weights.Metadata[int](f, "general.alignment")
	assert.ErrorContains(t, err, "has changed")
}

func TestNewerGGUFTypesAreNamed(t *testing.T) {
	for id, name := range map[uint32]string{40: "NVFP4", 41: "Q1_0", 42: "Q2_0"} {
		header := checkpoint.Encode([]byte("GGUF"), uint32(3), uint64(1), uint64(0), uint64(1), byte('q'), uint32(2), uint64(128), uint64(1), id, uint64(0))
		_, err := openBytes(t, append(header, make([]byte, 200)...)).Matrix("q")
		assert.ErrorContains(t, err, "quantized as "+name)
	}
}

func manyTensors(n int) []byte {
	var tensors []checkpoint.Tensor
	for i := range n {
		tensors = append(tensors, checkpoint.Tensor{Name: fmt.Sprint("layer.", i, ".weight"), Type: "F32", Shape: []int{0}})
	}
	return checkpoint.Safetensors(0, tensors...)
}

func TestAbsentNameCostsNoSearch(t *testing.T) {
	f := openBytes(t, manyTensors(1000))
	assert.Less(t, testing.AllocsPerRun(5, func() { _, _ = f.Vector("layer.7.bias") }), 10.0)
}

func BenchmarkLookUp(b *testing.B) {
	f, err := weights.Open(testkit.Write(b, b.TempDir(), "m", manyTensors(18432)))
	require.NoError(b, err)
	for _, name := range []string{"layer.7.weight", "layer.7.bias"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = f.Vector(name)
			}
		})
	}
}

func TestOversizedHeadersAreRefusedInLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("these files are too large for -short")
	}
	dir := t.TempDir()
	var keys, index strings.Builder
	for i := range 2_000_000 {
		fmt.Fprintf(&keys, `"%x":"",`, i)
	}
	shard := testkit.Write(t, dir, "shard", checkpoint.Safetensors(30_000_000, weight))
	for i := range 16 {
		require.NoError(t, os.Link(shard, fmt.Sprint(shard, i)))
		fmt.Fprintf(&index, `"t%d":"shard%[1]d",`, i)
	}
	for want, content := range map[string][]byte{
		"262144 metadata keys": checkpoint.RawSafetensors(`{"__metadata__":{`+keys.String()+`"z":""}}`, nil),
		"general.alignment": checkpoint.GGUF{Metadata: map[string]checkpoint.Value{
			"general.alignment": checkpoint.Encode(uint32(9), uint32(0), uint64(99e6), make([]byte, 99e6)),
		}}.Bytes(),
		"description is past the limit": checkpoint.RawSafetensors(`{"a":{"shape":[`+strings.Repeat("1,", 49e6)+`1]}}`, nil),
		"headers are past the limit":    []byte(`{"weight_map":{` + index.String() + `"z":"shard"}}`),
	} {
		path := testkit.Write(t, dir, "model", content)
		var err error
		var took time.Duration
		allocated := testkit.Allocated(func() { took = testkit.Time(func() { _, err = weights.Open(path) }) })
		assert.ErrorContains(t, err, want)
		assert.Less(t, allocated, 200<<20, want)
		t.Logf("%s: %v, %d MB", want, took, allocated>>20)
	}
}
