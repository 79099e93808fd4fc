package conformance

import (
	"errors"
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

var record = flag.Bool("record", false, "write testdata/packed anew, for the subjects that this CPU and build have")

// A sample is a layer in the files of testdata/packed.
type sample struct {
	w    tensor.Matrix
	bias []float32
}

// samples must never change: the files were made from them. All their values are bfloat16 but those of "rounded".
func samples() map[string]sample {
	r := seeded(26)
	outliers := matrix(tensor.BFloat16, 70, 37, r.uniform)
	set(outliers, 69, 36, 1<<20)
	set(outliers, 3, 0, 0x1p-100)
	return map[string]sample{
		"bfloat16": {outliers, vector(70, r.uniform)},
		"float16":  {matrix(tensor.Float16, 19, 9, r.integer), nil},
		"float32":  {matrix(tensor.BFloat16, 33, 5, r.uniform).Convert(tensor.Float32), vector(33, r.uniform)},
		"rounded":  {matrix(tensor.Float32, 3, 300, r.uniform), nil},
		"empty":    {tensor.New(tensor.Float32, 2, 0), []float32{1, 2}},
	}
}

// fileName names the subject's files. AMX has none of its own, as it reads the same panels as VDPBF16PS.
// Nor has AVX-VNNI.
func (s subject) fileName() string {
	return strings.NewReplacer("amx", "avx512bf16", "avxvnni", "avx2").Replace(s.name)
}

func (s subject) save(t *testing.T, path string) {
	layers := map[string]*linear.Layer{}
	for name, sample := range samples() {
		layers[name] = s.newLayer(t, sample.w, sample.bias, linear.Options{})
	}
	require.NoError(t, linear.Save(path, layers, map[string]string{"made on": s.fileName()}))
}

// checkFile compares each layer of a file with one made by New. It reports whether all are mapped.
func (s subject) checkFile(t *testing.T, path string) (mapped bool) {
	file, err := linear.Open(path)
	require.NoError(t, err)
	require.Equal(t, slices.Sorted(maps.Keys(samples())), file.Names())
	rounded, layers := strings.Contains(file.Notes()["made on"], "bf16"), map[string]*linear.Layer{}
	for name, sample := range samples() {
		layer, err := file.Layer(name, s.options(linear.Options{Activation: linear.ReLU}))
		if rounded && !s.isBF16() && sample.w.DType() != tensor.BFloat16 && name != "empty" {
			require.ErrorContains(t, err, "BF16Math")
			continue
		}
		require.NoError(t, err, path)
		layers[name] = layer
	}
	require.NoError(t, file.Close())

	mapped = true
	for name, layer := range layers {
		sample := samples()[name]
		fresh := s.newLayer(t, sample.w, sample.bias, linear.Options{Activation: linear.ReLU})
		for _, m := range []int{1, 13} {
			x := seeded(m).uniformMatrix(m, fresh.In())
			want, got := tensor.New(tensor.Float32, m, fresh.Out()), tensor.New(tensor.Float32, m, fresh.Out())
			require.NoError(t, errors.Join(fresh.Forward(want, x), layer.Forward(got, x)))
			require.Equal(t, bitsOf(want), bitsOf(got), "%s of %s", name, path)
		}
		info := layer.Info()
		require.Equal(t, [2]bool{fresh.Info().Compact, !info.Mapped}, [2]bool{info.Compact, strings.Contains(info.Reason, "repacked")}, "%s of %s", name, path)
		mapped = mapped && info.Mapped
		require.NoError(t, layer.Close())
	}
	return mapped
}

func TestSavedLayersOpenInPlace(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		path := filepath.Join(t.TempDir(), "layers")
		if *record {
			path = filepath.Join(testkit.Root(t), "testdata", "packed", map[bool]string{false: "v1-", true: "v2-"}[s.isInt16()]+s.fileName()+".safetensors")
		}
		s.save(t, path)
		require.Equal(t, s.backend == linear.Fallback, s.checkFile(t, path))
	})
}

func TestFilesFromEveryMachineOpen(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testkit.Root(t), "testdata", "packed", "v1-*.safetensors"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(paths), 11)
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, path := range paths {
			mapped := s.checkFile(t, path)
			if s.backend == linear.Fallback && filepath.Base(path) == "v1-"+s.fileName()+".safetensors" {
				require.True(t, mapped, path)
			}
		}
	})
}

func TestAThinLayerOnManyThreadsKeepsItsBitsAndOpensAnywhere(t *testing.T) {
	many, err := pool.New(pool.Options{Threads: 64})
	require.NoError(t, err)
	defer func() { require.NoError(t, many.Close()) }()
	r := seeded(27)
	w, x := matrix(tensor.BFloat16, 70, 31_000, r.uniform), r.uniformMatrix(scaled(13, 2), 31_000)
	resultOf := func(layer *linear.Layer) []uint32 {
		y := tensor.New(tensor.Float32, x.Rows(), w.Rows())
		require.NoError(t, layer.Forward(y, x))
		return bitsOf(y)
	}
	forSubjectsThat(t, subject.sameBits, func(t *testing.T, s subject) {
		pools := map[string]*pool.Pool{"wide": pool.Serial(), "narrow": many}
		layers, path := map[string]*linear.Layer{}, filepath.Join(t.TempDir(), "layers")
		for name, threads := range pools {
			layers[name] = s.newLayer(t, w, nil, linear.Options{Pool: threads})
		}
		want := resultOf(layers["wide"])
		require.Equal(t, want, resultOf(layers["narrow"]))
		require.NoError(t, linear.Save(path, layers, nil))
		file, err := linear.Open(path)
		require.NoError(t, err)
		defer func() { require.NoError(t, file.Close()) }()
		for name, other := range map[string]string{"wide": "narrow", "narrow": "wide"} {
			layer, err := file.Layer(name, s.options(linear.Options{Pool: pools[other]}))
			require.NoError(t, err)
			require.True(t, name == "narrow" || layer.Info().Mapped)
			require.Equal(t, want, resultOf(layer))
			require.NoError(t, layer.Close())
		}
	})
}
