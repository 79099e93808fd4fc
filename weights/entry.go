package weights

import (
	"github.com/packmul/packmul/internal/files/headers"

	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

// An entry is a tensor's place in a file.
type entry struct {
	Tensor
	source io.ReaderAt
	offset int64
}

// A header is what one file says of itself.
type header struct {
	tensors  map[string]*entry
	metadata map[string]metadataValue
}

func newHeader() *header {
	return &header{tensors: map[string]*entry{}, metadata: map[string]metadataValue{}}
}

func (h *header) add(name string, e *entry) error {
	if h.tensors[name] != nil {
		return fmt.Errorf("two tensors are named %.200q", name)
	}
	h.tensors[name] = e
	return nil
}

// find returns a tensor or nil. Of tensors that share memory, safetensors saves one, and names it in the others' metadata.
func (h *header) find(name string) *entry {
	if e, alias := h.tensors[name], h.metadata[name]; e != nil || alias == nil {
		return e
	}
	if kept, err := decodeAs[string](h.metadata[name]); err == nil {
		return h.tensors[kept]
	}
	return nil
}

// shapeOf checks the dimensions, and returns them with their product.
func shapeOf(dims []uint64) (shape []int, elements uint64, err error) {
	if len(dims) > headers.MaxRank {
		return nil, 0, fmt.Errorf("rank %d is past the limit of %d", len(dims), headers.MaxRank)
	}
	// No file is as large, and the bytes of so many elements still fit an int64.
	const most = min(1<<56, math.MaxInt)
	elements = 1
	for _, dim := range dims {
		overflow, product := bits.Mul64(elements, max(dim, 1))
		if overflow != 0 || product > most {
			return nil, 0, fmt.Errorf("shape %v is impossibly large", dims)
		}
		shape, elements = append(shape, int(dim)), product
	}
	if slices.Contains(dims, 0) {
		elements = 0
	}
	return shape, elements, nil
}

func cutOff(needed uint64, size int64) error {
	return fmt.Errorf("%w: it needs at least %d bytes and has %d; download it again", headers.ErrCutShort, needed, size)
}

// dtype returns the type that e is read as.
func (e *entry) dtype() (tensor.DType, error) {
	switch e.Type {
	case "F32", "F64":
		return tensor.Float32, nil
	case "BF16":
		return tensor.BFloat16, nil
	case "F16":
		return tensor.Float16, nil
	}
	if strings.Contains(e.Type, "Q") || strings.Contains(e.Type, "FP4") || strings.HasPrefix(e.Type, "F8") {
		return 0, fmt.Errorf("is quantized as %.40s; use an unquantized checkpoint, in F32, F16 or BF16", text.Plain(e.Type))
	}
	return 0, fmt.Errorf("has type %.40s; only F32, F16, BF16 and F64 can be read", text.Plain(e.Type))
}

// read fills a contiguous matrix of e's type, from the given element on.
func (e *entry) read(m view.Matrix, first int) error {
	switch {
	case m.Empty():
		return nil
	case e.Type == "F64":
		return e.narrow(tensor.Data[float32](tensor.Matrix(m)), e.offset+8*int64(first))
	}
	size := m.DType().Size()
	_, err := e.source.ReadAt(m.Bytes(), e.offset+int64(size)*int64(first))
	view.SwapIfBigEndian(m.Bytes(), size)
	return err
}

func (e *entry) narrow(dst []float32, offset int64) error {
	const piece = 1 << 15
	buffer := make([]byte, 8*min(piece, len(dst)))
	for values := range slices.Chunk(dst, piece) {
		if _, err := e.source.ReadAt(buffer[:8*len(values)], offset); err != nil {
			return err
		}
		for i := range values {
			values[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(buffer[8*i:])))
		}
		offset += 8 * piece
	}
	return nil
}
