package weights

import (
	"github.com/packmul/packmul/internal/files/headers"

	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
)

// A ggmlType stores blocks of so many elements in so many bytes.
type ggmlType struct {
	name            string
	elements, bytes uint64
}

var ggmlTypes = map[uint64]ggmlType{
	0: {"F32", 1, 4}, 1: {"F16", 1, 2}, 28: {"F64", 1, 8}, 30: {"BF16", 1, 2},
	24: {"I8", 1, 1}, 25: {"I16", 1, 2}, 26: {"I32", 1, 4}, 27: {"I64", 1, 8},
	2: {"Q4_0", 32, 18}, 3: {"Q4_1", 32, 20}, 6: {"Q5_0", 32, 22}, 7: {"Q5_1", 32, 24}, 8: {"Q8_0", 32, 34}, 9: {"Q8_1", 32, 36},
	10: {"Q2_K", 256, 84}, 11: {"Q3_K", 256, 110}, 12: {"Q4_K", 256, 144}, 13: {"Q5_K", 256, 176},
	14: {"Q6_K", 256, 210}, 15: {"Q8_K", 256, 292},
	16: {"IQ2_XXS", 256, 66}, 17: {"IQ2_XS", 256, 74}, 18: {"IQ3_XXS", 256, 98}, 19: {"IQ1_S", 256, 50},
	20: {"IQ4_NL", 32, 18}, 21: {"IQ3_S", 256, 110}, 22: {"IQ2_S", 256, 82}, 23: {"IQ4_XS", 256, 136}, 29: {"IQ1_M", 256, 56},
	34: {"TQ1_0", 256, 54}, 35: {"TQ2_0", 256, 66}, 39: {"MXFP4", 32, 17},
	40: {"NVFP4", 64, 36}, 41: {"Q1_0", 128, 18}, 42: {"Q2_0", 64, 18},
}

// readGGUF reads a header: counts, metadata, then the list of tensors.
func readGGUF(source io.ReaderAt, size int64, total *headers.Tally) (*header, error) {
	r := newGGUFReader(source, 0, size)
	r.limit -= total.HeaderBytes
	r.skip(uint64(len("GGUF")))
	switch version := r.unsigned(4); {
	case r.err != nil:
	case bits.ReverseBytes32(uint32(version)) <= 3 && version != 0:
		return nil, errors.New("this GGUF is big-endian; convert it with gguf_convert_endian.py")
	case version != 2 && version != 3:
		return nil, fmt.Errorf("this is GGUF version %d, and only 2 and 3 can be read; convert the model again", version)
	}
	tensors, keys := r.unsigned(8), r.unsigned(8)
	if err := total.Add(headers.Tally{Tensors: tensors, Keys: keys}); err != nil {
		return nil, err
	}

	h := newHeader()
	for ; keys > 0 && r.err == nil; keys-- {
		key, at := r.text(), r.position
		r.value(nil, false)
		h.metadata[key] = func(wantsArray bool) (d decoded, err error) {
			again := newGGUFReader(source, at, size)
			again.value(&d, wantsArray)
			return d, again.err
		}
	}
	var end uint64
	for ; tensors > 0 && r.err == nil; tensors-- {
		name := r.text()
		e, bytes := r.tensor(name)
		if r.err == nil {
			e.source, end = source, max(end, uint64(e.offset)+bytes)
			r.err = h.add(name, e)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	if err := total.Add(headers.Tally{HeaderBytes: uint64(r.position)}); err != nil {
		return nil, err
	}
	return h, h.placeGGUFData(uint64(r.position), end, size)
}

// tensor reads the rest of a tensor's description, and returns its size too.
func (r *ggufReader) tensor(name string) (*entry, uint64) {
	dims := make([]uint64, min(r.unsigned(4), headers.MaxRank+1))
	for i := range dims {
		dims[i] = r.unsigned(8)
	}
	slices.Reverse(dims) // GGUF lists the innermost first
	id, offset := r.unsigned(4), r.unsigned(8)
	shape, elements, err := shapeOf(dims)
	if err == nil && offset > math.MaxInt64/2 {
		err = fmt.Errorf("offset %d is impossibly large", offset)
	}
	if err != nil {
		r.fail(fmt.Errorf("tensor %.200q: %w", name, err))
	}
	// The size of an unknown type is not known, but it is never read either.
	kind := cmp.Or(ggmlTypes[id], ggmlType{fmt.Sprintf("GGML_TYPE_%d", id), 1, 0})
	return &entry{Tensor: Tensor{kind.name, shape}, offset: int64(offset)}, elements / kind.elements * kind.bytes
}

// placeGGUFData turns the tensors' offsets into the file's. The data starts at the first aligned byte after the header.
func (h *header) placeGGUFData(headerBytes, dataBytes uint64, size int64) error {
	alignment, err := h.count("general.alignment", 32)
	if err != nil || alignment == 0 {
		return errors.New("general.alignment must be a positive 32-bit integer")
	}
	start := (headerBytes + uint64(alignment) - 1) / uint64(alignment) * uint64(alignment)
	if dataBytes > 0 && start+dataBytes > uint64(size) {
		return cutOff(start+dataBytes, size)
	}
	for _, e := range h.tensors {
		e.offset += int64(start)
	}
	return nil
}

// count returns a metadata value that counts something, or absent if there is none.
func (h *header) count(key string, absent int) (int, error) {
	value := h.metadata[key]
	if value == nil {
		return absent, nil
	}
	n, err := decodeAs[int](value)
	if err != nil || n < 0 || n > math.MaxInt32 {
		return 0, fmt.Errorf("%s is not a count", key)
	}
	return n, nil
}
