package weights

import (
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

// readSafetensors reads a header: its length in 8 bytes, then a JSON object of tensors by name.
func readSafetensors(source io.ReaderAt, size int64) (*header, error) {
	var prefix [8]byte
	if _, err := source.ReadAt(prefix[:], 0); err != nil {
		return nil, cutOff(8, size)
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("its header of %d bytes is past the limit of %d", length, maxHeaderBytes)
	}
	dataStart := 8 + length
	if dataStart > uint64(size) {
		return nil, cutOff(dataStart, size)
	}

	h, end := newHeader(), uint64(0)
	decoder := json.NewDecoder(io.NewSectionReader(source, 8, int64(length)))
	err := eachMember(decoder, func(name string) error {
		if name == "__metadata__" {
			return h.readSafetensorsMetadata(decoder)
		}
		var d safetensorsTensor
		if err := decoder.Decode(&d); err != nil {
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
func (h *header) readSafetensorsMetadata(decoder *json.Decoder) error {
	var values map[string]json.RawMessage
	if err := decoder.Decode(&values); err != nil {
		return fmt.Errorf("__metadata__: %w", err)
	}
	for key, raw := range values {
		var s string
		if json.Unmarshal(raw, &s) == nil {
			h.metadata[key] = func() (decoded, error) { return decoded{kind: "string", strings: []string{s}}, nil }
		}
	}
	return nil
}

// eachMember walks a JSON object. read must consume the value of the member that it is given.
func eachMember(decoder *json.Decoder, read func(name string) error) error {
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return errors.New("it is not a JSON object")
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string) // the decoder allows no other key
		if err := read(name); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}
