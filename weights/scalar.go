package weights

import (
	"encoding/binary"
	"io"
)

// Scalar reads a tensor that holds one value, whatever its rank. Its type is one that Matrix reads, or I32 or I64.
func (f *File) Scalar(name string) (float64, error) {
	e, err := f.entry(name)
	switch {
	case err != nil:
		return 0, err
	case product(e.Shape) != 1:
		return 0, f.errorf("tensor %q is %s with shape %v, not a scalar", name, e.Type, e.Shape)
	case e.Type == "F64":
		return readNumber[float64](f, name, e)
	case e.Type == "I64":
		return readNumber[int64](f, name, e)
	case e.Type == "I32":
		return readNumber[int32](f, name, e)
	}
	m, err := f.Flattened(name)
	if err != nil {
		return 0, err
	}
	return float64(m.At(0, 0)), nil
}

func readNumber[T float64 | int64 | int32](f *File, name string, e *entry) (float64, error) {
	var value T
	err := f.reading(name, func() error {
		return binary.Read(io.NewSectionReader(e.source, e.offset, int64(binary.Size(value))), binary.LittleEndian,
			&value)
	})
	return float64(value), err
}
