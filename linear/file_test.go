package linear_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// smallFile saves one layer, whose weights are all the given value and whose bias is 0.
func smallFile(t testing.TB, path string, value float32) []byte {
	return smallFileWith(t, path, value, linear.Options{})
}

func smallFileWith(t testing.TB, path string, value float32, opts linear.Options) []byte {
	layer := layerOf(t, tensor.Strided(3, 5, 0, 0, []float32{value}), opts)
	require.NoError(t, linear.Save(path, map[string]*linear.Layer{"fc": layer}, map[string]string{"key": "value"}))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func sumOfInputs(layer *linear.Layer) ([]float32, error) {
	y := make([]float32, layer.Out())
	return y, layer.Forward(tensor.Of(1, len(y), y), tensor.Strided(1, layer.In(), 0, 0, []float32{1}))
}

// use returns all that a file gives.
func use(path string) (string, error) {
	file, err := linear.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	said := fmt.Sprint(file.Notes())
	for _, name := range file.Names() {
		layer, err := file.Layer(name, nil)
		if err != nil {
			return "", err
		}
		y, err := sumOfInputs(layer)
		said += fmt.Sprint(" ", name, y)
		if errors.Join(err, layer.Close()) != nil {
			return "", err
		}
	}
	return said, nil
}

func TestEveryFlippedByteAndEveryCutIsNoticed(t *testing.T) {
	dir := t.TempDir()
	content := smallFile(t, filepath.Join(dir, "good"), 2)
	said, err := use(filepath.Join(dir, "good"))
	require.NoError(t, err)
	require.Equal(t, "map[key:value] fc[10 10 10]", said)
	for i := range content {
		flipped := slices.Clone(content)
		flipped[i] ^= 1 << (i % 8)
		_, err := use(testkit.Write(t, dir, "bad", flipped))
		require.Error(t, err, "byte %d", i)
		_, err = use(testkit.Write(t, dir, "bad", content[:i]))
		require.ErrorContains(t, err, "truncated", "after %d bytes", i)
	}
	_, err = use(testkit.Write(t, dir, "newer", bytes.Replace(content, []byte(`"version":"1"`), []byte(`"version":"3"`), 1)))
	require.ErrorContains(t, err, `version "3"`)
	_, err = use(testkit.Write(t, dir, "checkpoint", checkpoint.Safetensors(0)))
	require.ErrorContains(t, err, "not a file of packed layers")
}

func TestPackedFileIsSafetensors(t *testing.T) {
	path := filepath.Join(t.TempDir(), "layers")
	smallFile(t, path, 1)
	file, err := weights.Open(path)
	require.NoError(t, err)
	assert.Equal(t, []string{"checksums", "layers/fc"}, file.Names())
	require.NoError(t, file.Close())
}

func TestSavingOverAnOpenFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "layers")
	smallFile(t, path, 1)
	file, err := linear.Open(path)
	require.NoError(t, err)
	layer, err := file.Layer("fc", nil)
	require.NoError(t, err)
	_, err = file.Layer("fd", nil)
	require.ErrorContains(t, err, `nearest is "fc"`)
	require.NoError(t, file.Close())
	_, err = file.Layer("fc", nil)
	require.ErrorIs(t, err, os.ErrClosed)

	smallFile(t, path, 2)
	y, err := sumOfInputs(layer)
	require.NoError(t, err)
	assert.Equal(t, []float32{5, 5, 5}, y)

	require.NoError(t, linear.Save(path, map[string]*linear.Layer{"again": layer}, nil))
	require.NoError(t, layer.Close())
	require.ErrorIs(t, linear.Save(path, map[string]*linear.Layer{"closed": layer}, nil), linear.ErrClosed)
	require.ErrorContains(t, linear.Save(path, nil, map[string]string{"\xff": ""}), "UTF-8")
	said, err := use(path)
	require.NoError(t, err)
	assert.Equal(t, "map[] again[5 5 5]", said)
}

func TestLargeLayerIsMappedOrRepackedAsItsOptionsAsk(t *testing.T) {
	skipUnlessCompacts(t)
	w, path := measure.Generate(tensor.BFloat16, 1536, 2048, 1).Convert(tensor.Float32), filepath.Join(t.TempDir(), "layers")
	layers := map[string]*linear.Layer{}
	for _, plain := range []bool{false, true} {
		layers[fmt.Sprint(plain)] = layerOf(t, w, linear.Options{Backend: linear.Fallback, PlainPacking: plain})
	}
	assert.Less(t, testkit.Allocated(func() { require.NoError(t, linear.Save(path, layers, nil)) }), 1<<20, "saving makes no copy")
	want, err := sumOfInputs(layers["true"])
	require.NoError(t, err)
	file, err := linear.Open(path)
	require.NoError(t, err)
	defer file.Close()
	for name := range layers {
		for _, plain := range []bool{false, true} {
			layer, err := file.Layer(name, &linear.Options{Backend: linear.Fallback, PlainPacking: plain})
			require.NoError(t, err)
			got, err := sumOfInputs(layer)
			assert.Equal(t, [2]bool{!plain, name == fmt.Sprint(plain)}, [2]bool{layer.Info().Compact, layer.Info().Mapped})
			require.NoError(t, errors.Join(err, layer.Close()))
			assert.Equal(t, want, got)
		}
	}
}

// The fuzzer's file gets the right checksums, so that it reaches the checks behind them.
func FuzzOpen(f *testing.F) {
	f.Add(smallFile(f, filepath.Join(f.TempDir(), "seed"), 1))
	compact := linear.Options{Backend: linear.Fallback}
	testkit.CompactEveryLayer(f)
	f.Add(smallFileWith(f, filepath.Join(f.TempDir(), "seed"), 1, compact))
	compact.Int16Math = true
	f.Add(smallFileWith(f, filepath.Join(f.TempDir(), "seed"), 1, compact))
	f.Fuzz(func(t *testing.T, content []byte) {
		if end := len(content) - 8; end > 8 && binary.LittleEndian.Uint64(content) <= uint64(end-8) {
			table, header := crc32.MakeTable(crc32.Castagnoli), 8+binary.LittleEndian.Uint64(content)
			piece := binary.LittleEndian.AppendUint32(nil, crc32.Checksum(content[header:end], table))
			content = append(content[:end:end], checkpoint.Encode(crc32.Checksum(content[:header], table), crc32.Checksum(piece, table))...)
		}
		file, err := linear.Open(testkit.Write(t, t.TempDir(), "layers", content))
		if err != nil {
			return
		}
		defer file.Close()
		for _, name := range file.Names() {
			for _, opts := range []linear.Options{compact, {Backend: linear.Fallback}} {
				if layer, err := file.Layer(name, &opts); err == nil && max(layer.In(), layer.Out()) < 1<<16 {
					_, err := sumOfInputs(layer)
					require.NoError(t, errors.Join(err, layer.Close()))
				}
			}
		}
	})
}

func TestSaveWithoutAName(t *testing.T) {
	require.ErrorContains(t, linear.Save("", nil, nil), "name is empty")
}
