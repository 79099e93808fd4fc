package weights

import (
	"github.com/packmul/packmul/internal/files/headers"

	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

var safetensorsSizes = map[string]uint64{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1, "U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4, "U64": 8, "I64": 8, "F64": 8,
}

// safetensorsHeaderBytes reads the length that a file starts with.
func safetensorsHeaderBytes(source io.ReaderAt) (uint64, error) {
	var prefix [8]byte
	_, err := source.ReadAt(prefix[:], 0)
	return binary.LittleEndian.Uint64(prefix[:]), err
}

// readSafetensors reads a header: its length in 8 bytes, then a JSON object of tensors by name.
func readSafetensors(source io.ReaderAt, size int64, total *headers.Tally) (*header, error) {
	length, err := safetensorsHeaderBytes(source)
	if err != nil {
		return nil, cutOff(8, size)
	}
	if err := total.Add(headers.Tally{HeaderBytes: length}); err != nil {
		return nil, err
	}
	dataStart := 8 + length
	if dataStart > uint64(size) {
		return nil, cutOff(dataStart, size)
	}

	h, end := newHeader(), uint64(0)
	r := headers.NewJSONReader(bufio.NewReader(io.NewSectionReader(source, 8, int64(length))))
	err = r.EachMember(func(name string) error {
		if name == "__metadata__" {
			return h.readSafetensorsMetadata(r, total)
		}
		if err := total.Add(headers.Tally{Tensors: 1}); err != nil {
			return err
		}
		var d safetensorsTensor
		if err := r.Decode(&d); err != nil {
			return fmt.Errorf("tensor %.200q: %w", name, err)
		}
		shape, err := d.check()
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", name, err)
		}
		end = max(end, d.Offsets[1])
		return h.add(name, &entry{Tensor{d.DType, shape}, source, int64(dataStart + d.Offsets[0])})
	})
	if err != nil {
		return nil, fmt.Errorf("bad safetensors header: %w", err)
	}
	if end > uint64(size)-dataStart {
		return nil, cutOff(max(end, dataStart+end), size)
	}
	return h, nil
}

type safetensorsTensor struct {
	DType   string   `json:"dtype"`
	Shape   []uint64 `json:"shape"`
	Offsets []uint64 `json:"data_offsets"`
}

func (d *safetensorsTensor) check() (shape []int, err error) {
	if d.DType == "" || d.Shape == nil || len(d.Offsets) != 2 || d.Offsets[0] > d.Offsets[1] {
		return nil, errors.New("it needs a dtype, a shape, and two rising data_offsets")
	}
	shape, elements, err := shapeOf(d.Shape)
	if err != nil {
		return nil, err
	}
	if size, known := safetensorsSizes[d.DType]; known && elements*size != d.Offsets[1]-d.Offsets[0] {
		return nil, fmt.Errorf("%s with shape %v takes %d bytes, but its offsets span %d", d.DType, shape, elements*size, d.Offsets[1]-d.Offsets[0])
	}
	return shape, nil
}

// readSafetensorsMetadata keeps the strings. The format allows nothing else, but some writers put more there.
func (h *header) readSafetensorsMetadata(r *headers.JSONReader, total *headers.Tally) error {
	return r.EachMember(func(key string) error {
		if err := total.Add(headers.Tally{Keys: 1}); err != nil {
			return err
		}
		raw, err := r.Value()
		if err != nil {
			return fmt.Errorf("__metadata__: %w", err)
		}
		if raw[0] == '"' {
			h.metadata[key] = func(bool) (decoded, error) {
				d := decoded{kind: "string", strings: []string{""}}
				return d, json.Unmarshal(raw, &d.strings[0])
			}
		}
		return nil
	})
}
