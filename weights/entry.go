package weights

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/text"
	"github.com/packmul/packmul/internal/view"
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
	if len(h.tensors) == maxTensors {
		return fmt.Errorf("it is past the limit of %d tensors", maxTensors)
	}
	h.tensors[name] = e
	return nil
}

// shapeOf checks the dimensions, and returns them with their product.
func shapeOf(dims []uint64) (shape []int, elements uint64, err error) {
	if len(dims) > maxRank {
		return nil, 0, fmt.Errorf("rank %d is past the limit of %d", len(dims), maxRank)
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
	return fmt.Errorf("the file is truncated: it needs at least %d bytes and has %d; download it again", needed, size)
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

// read returns a tensor of rank 1 or 2, the former as one row.
func (e *entry) read(dtype tensor.DType) (tensor.Matrix, error) {
	rows, cols := 1, e.Shape[len(e.Shape)-1]
	if len(e.Shape) == 2 {
		rows = e.Shape[0]
	}
	m := view.New(view.DType(dtype), rows, cols)
	err := m.Err()
	switch {
	case err != nil || m.Empty():
	case e.Type == "F64":
		err = e.narrow(tensor.Data[float32](tensor.Matrix(m)))
	default:
		_, err = e.source.ReadAt(m.Bytes(), e.offset)
		view.SwapIfBigEndian(m.Bytes(), m.DType().Size())
	}
	if err != nil {
		return tensor.Matrix{}, fmt.Errorf("cannot be read: %w", err)
	}
	return tensor.Matrix(m), nil
}

func (e *entry) narrow(dst []float32) error {
	const piece = 1 << 15
	buffer, offset := make([]byte, 8*min(piece, len(dst))), e.offset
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
