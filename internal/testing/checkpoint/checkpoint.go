// Package checkpoint writes safetensors and GGUF files, for tests and benchmarks.
package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

// Tensor is a tensor as it is stored.
type Tensor struct {
	Name, Type string
	Shape      []int
	Data       []byte
}

// Of returns a contiguous matrix as a tensor, of the given shape if there is one.
func Of(name string, m tensor.Matrix, shape ...int) Tensor {
	if shape == nil {
		shape = []int{m.Rows(), m.Cols()}
	}
	inside := view.Matrix(m)
	return Tensor{name, [...]string{"F32", "BF16", "F16"}[m.DType()], shape, inside.Bytes()}
}

// Encode returns numbers, or slices of them, in little-endian order.
func Encode(values ...any) (b []byte) {
	for _, value := range values {
		var err error
		b, err = binary.Append(b, binary.LittleEndian, value)
		if err != nil {
			panic(err)
		}
	}
	return b
}

// Safetensors returns a file whose header is padded with so many spaces.
func Safetensors(padding int, tensors ...Tensor) []byte {
	members, data := []string{`"__metadata__":{"format":"pt"}`}, []byte{}
	for _, t := range tensors {
		members = append(members, fmt.Sprintf(`%s:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`,
			strings.ReplaceAll(fmt.Sprintf("%q", t.Name), `\x`, `\u00`), t.Type,
			strings.ReplaceAll(fmt.Sprint(t.Shape), " ", ","), len(data), len(data)+len(t.Data)))
		data = append(data, t.Data...)
	}
	return RawSafetensors("{"+strings.Join(members, ",")+"}"+strings.Repeat(" ", padding), data)
}

// RawSafetensors returns a file with exactly this header.
func RawSafetensors(header string, data []byte) []byte {
	return slices.Concat(Encode(uint64(len(header))), []byte(header), data)
}

// Value is a GGUF metadata value: its type's number, then its content.
type Value []byte

// Scalar is a Go type that GGUF has a type for.
type Scalar interface {
	uint8 | int8 | uint16 | int16 | uint32 | int32 | float32 | bool | string | uint64 | int64 | float64
}

func kindOf[T Scalar]() uint32 {
	names := strings.Fields("uint8 int8 uint16 int16 uint32 int32 float32 bool string array uint64 int64 float64")
	return uint32(slices.Index(names, fmt.Sprintf("%T", *new(T))))
}

func content[T Scalar](value T) []byte {
	if s, ok := any(value).(string); ok {
		return append(Encode(uint64(len(s))), s...)
	}
	return Encode(value)
}

// One returns a scalar value.
func One[T Scalar](value T) Value { return append(Encode(kindOf[T]()), content(value)...) }

// List returns an array value.
func List[T Scalar](values ...T) Value {
	const array = uint32(9)
	b := Encode(array, kindOf[T](), uint64(len(values)))
	for _, value := range values {
		b = append(b, content(value)...)
	}
	return b
}

// GGUF is a file's content. Its Version is 3, and its Alignment 32, unless they are set.
type GGUF struct {
	Version, Alignment int
	Metadata           map[string]Value
	Tensors            []Tensor
}

// Write writes the file.
func (g GGUF) Write(w io.Writer) error {
	metadata, alignment := map[string]Value{}, cmp.Or(g.Alignment, 32)
	maps.Copy(metadata, g.Metadata)
	if g.Alignment != 0 {
		metadata["general.alignment"] = One(uint32(alignment))
	}
	padding := func(n int) []byte { return make([]byte, (alignment-n%alignment)%alignment) }

	header := append([]byte("GGUF"), Encode(uint32(cmp.Or(g.Version, 3)), uint64(len(g.Tensors)), uint64(len(metadata)))...)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		header = append(append(header, content(key)...), metadata[key]...)
	}
	var offset uint64
	var data []io.Reader
	for _, t := range g.Tensors {
		header = append(append(header, content(t.Name)...), Encode(uint32(len(t.Shape)))...)
		for _, dim := range slices.Backward(t.Shape) {
			header = append(header, Encode(uint64(dim))...)
		}
		id := map[string]uint32{"F32": 0, "F16": 1, "Q8_0": 8, "I32": 26, "F64": 28, "BF16": 30, "unknown": 999}[t.Type]
		header = append(header, Encode(id, offset)...)
		data = append(data, bytes.NewReader(t.Data), bytes.NewReader(padding(len(t.Data))))
		offset += uint64(len(t.Data) + len(padding(len(t.Data))))
	}
	_, err := io.Copy(w, io.MultiReader(bytes.NewReader(append(header, padding(len(header))...)), io.MultiReader(data...)))
	return err
}

// Bytes returns the file.
func (g GGUF) Bytes() []byte {
	var b bytes.Buffer
	_ = g.Write(&b) // a buffer takes everything
	return b.Bytes()
}
