package weights_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

var (
	values = []float32{1, -2, 0.5, 4, 96, -0.125}
	weight = checkpoint.Of("fc.weight", tensor.Of(2, 3, values))
	bias   = checkpoint.Of("fc.bias", tensor.Of(1, 2, []float32{7, 8}).Convert(tensor.Float16), 2)
	others = []checkpoint.Tensor{
		{Name: "ids", Type: "I32", Shape: []int{1, 2}, Data: make([]byte, 8)},
		{Name: "conv", Type: "F32", Shape: []int{1, 1, 2}, Data: make([]byte, 8)},
		{Name: "scalar", Type: "F32", Shape: []int{}, Data: make([]byte, 4)},
		{Name: "empty", Type: "F32", Shape: []int{0, 3}},
		{Name: "future", Type: "unknown", Shape: []int{2, 2}, Data: make([]byte, 3)},
	}
)

func open(t *testing.T, path string) *weights.File {
	t.Helper()
	f, err := weights.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f
}

func openBytes(t *testing.T, content []byte) *weights.File {
	return open(t, testkit.Write(t, t.TempDir(), "any.name", content))
}

func checkLayer(t *testing.T, f *weights.File, dtype tensor.DType) {
	t.Helper()
	w, err := f.Matrix("fc.weight")
	require.NoError(t, err)
	assert.Equal(t, [3]int{2, 3, int(dtype)}, [3]int{w.Rows(), w.Cols(), int(w.DType())})
	assert.Equal(t, values, tensor.Data[float32](w.Convert(tensor.Float32)))
	b, err := f.Vector("fc.bias")
	require.NoError(t, err)
	assert.Equal(t, []float32{7, 8}, b)
}

func eachFormat(tensors ...checkpoint.Tensor) [][]byte {
	return [][]byte{
		checkpoint.Safetensors(0, tensors...), checkpoint.Safetensors(1, tensors...), checkpoint.GGUF{Tensors: tensors}.Bytes(),
		checkpoint.GGUF{Version: 2, Alignment: 256, Tensors: tensors}.Bytes(), checkpoint.GGUF{Alignment: 3, Tensors: tensors}.Bytes(),
	}
}

func TestEveryTypeInEveryFormat(t *testing.T) {
	wide := checkpoint.Tensor{Name: "fc.weight", Type: "F64", Shape: []int{2, 3}, Data: checkpoint.Encode([]float64{1, -2, 0.5, 4, 96, -0.125})}
	narrow := func(dtype tensor.DType) checkpoint.Tensor {
		return checkpoint.Of("fc.weight", tensor.Of(2, 3, values).Convert(dtype))
	}
	for i, w := range []checkpoint.Tensor{weight, narrow(tensor.BFloat16), narrow(tensor.Float16), wide} {
		for _, content := range eachFormat(append(slices.Clone(others), bias, w)...) {
			checkLayer(t, openBytes(t, content), tensor.DType(i%3))
		}
	}
}

func TestAskingForWhatCannotBeRead(t *testing.T) {
	for _, content := range eachFormat(append(slices.Clone(others), weight, bias)...) {
		f := openBytes(t, content)
		assert.Equal(t, []string{"conv", "empty", "fc.bias", "fc.weight", "future", "ids", "scalar"}, f.Names())
		for name, want := range map[string]string{
			"ids": "type I32", "conv": "F32 with shape [1 1 2], not a matrix", "scalar": "shape []", "fc.bias": "not a matrix",
			"future": "has type", "fc.wieght": `nearest is "fc.weight"`, "model.fc.weight": `nearest is "fc.weight"`,
		} {
			_, err := f.Matrix(name)
			assert.ErrorContains(t, err, want)
		}
		_, err := f.Describe("nothing")
		require.ErrorIs(t, err, weights.ErrNotFound)
		empty, err := f.Matrix("empty")
		require.NoError(t, err)
		assert.Equal(t, 3, empty.Cols())

		kept, err := f.Matrix("fc.weight")
		require.NoError(t, err)
		require.NoError(t, f.Close())
		assert.Equal(t, values, tensor.Data[float32](kept))
		_, err = f.Matrix("fc.weight")
		require.ErrorIs(t, err, os.ErrClosed)
	}
	quantized := checkpoint.Tensor{Name: "q", Type: "Q8_0", Shape: []int{1, 32}, Data: make([]byte, 34)}
	_, err := openBytes(t, checkpoint.GGUF{Tensors: []checkpoint.Tensor{quantized}}.Bytes()).Matrix("q")
	assert.ErrorContains(t, err, "quantized as Q8_0")
}

func TestWrongFilesAreNamed(t *testing.T) {
	raw, encode := checkpoint.RawSafetensors, checkpoint.Encode
	gguf := func(rest ...any) []byte { return append([]byte("GGUF"), encode(rest...)...) }
	for _, c := range []struct {
		want    string
		content []byte
	}{
		{"empty", nil},
		{"git lfs pull", []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\n")},
		{"web page", []byte("\n<!DOCTYPE html><html>")},
		{"never unpickled", []byte("PK\x03\x04archive/data.pkl")},
		{"never unpickled", []byte("\x80\x02}q\x00(X\x09\x00\x00\x00")},
		{"safetensors.torch.save_file(model.state_dict()", []byte("\x08\x0a\x12\x07pytorch\x1a\x062.10.0:\xd3\x02")},
		{"an ONNX model", []byte("\x08\x0d:\x9b\x01\x0a\x11\x0a\x01x\x0a\x01w")},
		{"not a safetensors or GGUF file", []byte("hello, world")},
		{"without a weight_map", []byte(`{"architectures": []}`)},
		{"past the limit", append(encode(uint64(1<<39)), '{')},
		{"bad safetensors header", raw(`{"a":`, nil)},
		{"bad safetensors header", raw(`{"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,0]}}`, nil)},
		{"offsets span 4", raw(`{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}}`, make([]byte, 8))},
		{"impossibly large", raw(`{"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, nil)},
		{"truncated", raw(`{"a":{"dtype":"F32","shape":[1],"data_offsets":[18446744073709551611,18446744073709551615]}}`, nil)},
		{"two tensors", checkpoint.Safetensors(0, weight, weight)},
		{"two tensors", checkpoint.GGUF{Tensors: []checkpoint.Tensor{weight, weight}}.Bytes()},
		{"version 1", checkpoint.GGUF{Version: 1}.Bytes()},
		{"big-endian", checkpoint.GGUF{Version: 3 << 24}.Bytes()},
		{"past the limit", gguf(uint32(3), uint64(1<<60), uint64(0))},
		{"past the limit", gguf(uint32(3), uint64(0), uint64(1), uint64(1<<62))},
		{"alignment", checkpoint.GGUF{Metadata: map[string]checkpoint.Value{"general.alignment": checkpoint.One(uint32(0))}}.Bytes()},
	} {
		_, err := weights.Open(testkit.Write(t, t.TempDir(), "model.safetensors", c.content))
		assert.ErrorContains(t, err, c.want)
	}
	_, err := weights.Open(filepath.Join(t.TempDir(), "missing"))
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = weights.Open(t.TempDir())
	require.ErrorContains(t, err, "folder holds no")
}

func TestEveryCutOffDownloadIsNoticed(t *testing.T) {
	dir := t.TempDir()
	tight := checkpoint.GGUF{Alignment: 4, Tensors: []checkpoint.Tensor{bias, weight}, Metadata: map[string]checkpoint.Value{"a": checkpoint.List("b", "c")}}
	for _, content := range [][]byte{checkpoint.Safetensors(0, bias, weight), tight.Bytes()} {
		for n := 1; n < len(content); n++ {
			_, err := weights.Open(testkit.Write(t, dir, "cut", content[:n]))
			require.ErrorContains(t, err, "truncated", "after %d bytes", n)
		}
	}
}

func TestShards(t *testing.T) {
	blobs, dir := t.TempDir(), t.TempDir()
	stale := checkpoint.Of("fc.weight", tensor.New(tensor.Float32, 2, 3))
	testkit.Write(t, dir, "2.safetensors", checkpoint.Safetensors(0, stale, bias))
	index := func(first string) string {
		return testkit.Write(t, dir, "model.safetensors.index.json",
			[]byte("\ufeff"+`{"metadata":{},"weight_map":{"fc.weight":"`+first+`","fc.bias":"2.safetensors"}}`))
	}
	testkit.Write(t, dir, "other.safetensors", checkpoint.Safetensors(0, bias))
	for first, want := range map[string]string{
		"../x": "leaves the model's folder", "/etc/x": "leaves the model's folder", `..\\x`: "leaves the model's folder",
		"gone": "download every part", "other.safetensors": "lacks it", "model.safetensors.index.json": "another format",
	} {
		_, err := weights.Open(index(first))
		assert.ErrorContains(t, err, want)
	}

	link := filepath.Join(dir, "1.safetensors")
	if err := os.Symlink(testkit.Write(t, blobs, "0a1b", checkpoint.Safetensors(0, weight)), link); err != nil {
		t.Skipf("cannot make a symbolic link: %v", err)
	}
	if _, err := os.Stat(link); err != nil {
		t.Skipf("the system does not follow its own link, as under Wine: %v", err)
	}
	checkLayer(t, open(t, index("1.safetensors")), tensor.Float32)
	checkLayer(t, open(t, dir), tensor.Float32)
}

func TestSplitGGUF(t *testing.T) {
	dir := t.TempDir()
	part := func(name string, number uint16, content checkpoint.Tensor) string {
		return testkit.Write(t, dir, name, checkpoint.GGUF{Tensors: []checkpoint.Tensor{content}, Metadata: map[string]checkpoint.Value{
			"split.no": checkpoint.One(number), "split.count": checkpoint.One(uint16(2)), "split.tensors.count": checkpoint.One(int32(2)),
		}}.Bytes())
	}
	first := part("m-00001-of-00002.gguf", 0, weight)
	_, err := weights.Open(first)
	require.ErrorContains(t, err, "m-00002-of-00002.gguf")
	for _, path := range []string{first, part("m-00002-of-00002.gguf", 1, bias), dir} {
		checkLayer(t, open(t, path), tensor.Float32)
	}
	_, err = weights.Open(part("renamed.gguf", 0, weight))
	require.ErrorContains(t, err, "one of 2 parts")
}

func expect[T weights.MetadataType](t *testing.T, f *weights.File, key string, want T) {
	t.Helper()
	got, err := weights.Metadata[T](f, key)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestMetadata(t *testing.T) {
	f := openBytes(t, checkpoint.GGUF{Tensors: []checkpoint.Tensor{weight, bias}, Metadata: map[string]checkpoint.Value{
		"i8": checkpoint.One(int8(-3)), "u16": checkpoint.One(uint16(65535)), "i64": checkpoint.One(int64(-9)), "huge": checkpoint.One(uint64(1 << 63)),
		"f32": checkpoint.One(float32(0.5)), "yes": checkpoint.One(true), "name": checkpoint.One("é"),
		"ints": checkpoint.List[int32](1, -2), "floats": checkpoint.List(1.5), "words": checkpoint.List("a", "", "b"), "flags": checkpoint.List(false, true),
		"nested": append(checkpoint.Encode(uint32(9), uint32(9), uint64(1)), checkpoint.List("x")[4:]...),
	}}.Bytes())
	checkLayer(t, f, tensor.Float32)
	expect(t, f, "i8", -3)
	expect(t, f, "u16", 65535)
	expect(t, f, "i64", -9.0)
	expect(t, f, "f32", 0.5)
	expect(t, f, "yes", true)
	expect(t, f, "name", "é")
	expect(t, f, "ints", []int{1, -2})
	expect(t, f, "floats", []float64{1.5})
	expect(t, f, "words", []string{"a", "", "b"})
	expect(t, f, "flags", []bool{false, true})
	for key, want := range map[string]string{"f32": "is float32, not int", "ints": "is []int32", "huge": "does not fit", "nested": "[]array", "u61": "nearest"} {
		_, err := weights.Metadata[int](f, key)
		assert.ErrorContains(t, err, want)
	}
	expect(t, openBytes(t, checkpoint.Safetensors(0)), "format", "pt")
}

func TestAFolderWithOnlyAnONNXModelSaysWhatToSave(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir, "ranker.onnx", []byte("\x08\x0a\x12\x07pytorch"))
	_, err := weights.Open(dir)
	require.ErrorContains(t, err, "save_file")
}
