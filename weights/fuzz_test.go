package weights

import (
	"github.com/packmul/packmul/internal/files/headers"

	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/checkpoint"
	"github.com/packmul/packmul/tensor"
)

// Whatever opens must then read, since every size has been checked.
func fuzzHeader(t *testing.T, content []byte) {
	read := readSafetensors
	if kind, _ := sniff(bytes.NewReader(content)); kind == ggufFormat {
		read = readGGUF
	}
	h, err := read(bytes.NewReader(content), int64(len(content)), &headers.Tally{})
	if err != nil {
		return
	}
	for name, e := range h.tensors {
		if _, err := e.dtype(); err == nil {
			_, err := (&File{header: *h}).Flattened(name)
			require.NoError(t, err)
		}
	}
	for _, value := range h.metadata {
		if _, err := decodeAs[int](value); err != nil {
			require.NotContains(t, err.Error(), "truncated")
		}
	}
}

var seedTensors = []checkpoint.Tensor{
	checkpoint.Of("w", tensor.New(tensor.Float16, 2, 3)), {Name: "b", Type: "F64", Shape: []int{1}, Data: make([]byte, 8)},
}

func FuzzSafetensors(f *testing.F) {
	f.Add(checkpoint.Safetensors(1, seedTensors...))
	f.Fuzz(fuzzHeader)
}

func FuzzGGUF(f *testing.F) {
	f.Add(checkpoint.GGUF{Alignment: 8, Tensors: seedTensors, Metadata: map[string]checkpoint.Value{
		"a": checkpoint.List("x", "y"), "b": checkpoint.One(int16(1)),
	}}.Bytes())
	f.Fuzz(fuzzHeader)
}

func FuzzIndex(f *testing.F) {
	f.Add(`{"weight_map":{"a":"b/c.safetensors"}}`)
	f.Fuzz(func(t *testing.T, content string) {
		shards, _ := headers.ReadIndex(strings.NewReader(content))
		for _, shard := range shards {
			require.True(t, strings.HasPrefix(filepath.Join("model", shard), "model"))
		}
	})
}
