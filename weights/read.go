package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/packmul/packmul/internal/memory/view"
	"github.com/packmul/packmul/tensor"
)

// Matrix reads a tensor of rank 2, which is [out, in] from either format. F32,
// F16 and BF16 keep their type, and F64 becomes float32. The caller owns the memory.
func (f *File) Matrix(name string) (tensor.Matrix, error) { return f.MatrixAt(name) }

// MatrixAt reads only the matrix at these leading indices: expert e of
// [experts, out, in] is MatrixAt(name, e).
func (f *File) MatrixAt(name string, index ...int) (tensor.Matrix, error) {
	return readAll(f.locate(name, at(index)))
}

// Flattened reads a tensor of any rank as [first dimension, all the rest], as a convolution's weights are used.
func (f *File) Flattened(name string) (tensor.Matrix, error) {
	return readAll(f.locate(name, func(shape []int) (window, error) {
		if len(shape) == 0 {
			return window{rows: 1, cols: 1}, nil
		}
		return window{rows: shape[0], cols: product(shape[1:])}, nil
	}))
}

// Source returns what MatrixAt would read, without reading it. linear.NewFrom then packs it a
// few rows at a time, with no copy of the whole. It is valid until the file is closed.
func (f *File) Source(name string, index ...int) (tensor.Source, error) {
	s, err := f.locate(name, at(index))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Vector reads a tensor of rank 1, of any type that Matrix reads, as float32.
func (f *File) Vector(name string) ([]float32, error) {
	m, err := readAll(f.locate(name, func(shape []int) (window, error) {
		switch {
		case len(shape) == 0:
			return window{}, errors.New("not a vector; Scalar reads it")
		case len(shape) > 1:
			return window{}, errors.New("not a vector")
		}
		return window{rows: 1, cols: shape[0]}, nil
	}))
	if err != nil {
		return nil, err
	}
	if m.DType() != tensor.Float32 {
		m = m.Convert(tensor.Float32)
	}
	return tensor.Data[float32](m), nil
}

// A window is a row-major matrix within a tensor.
type window struct{ first, rows, cols int }

func at(index []int) func(shape []int) (window, error) {
	return func(shape []int) (window, error) {
		switch leading := len(shape) - 2; {
		case leading == len(index):
		case leading < 0 || len(index) == 0:
			return window{}, errors.New("not a matrix; MatrixAt reads one matrix of a stack, and Flattened a tensor of any rank")
		default:
			return window{}, fmt.Errorf("so MatrixAt takes %d indices, not %d", leading, len(index))
		}
		place := 0
		for axis, i := range index {
			if i < 0 || i >= shape[axis] {
				return window{}, fmt.Errorf("which has no matrix at %v", index)
			}
			place = place*shape[axis] + i
		}
		rows, cols := shape[len(index)], shape[len(index)+1]
		return window{first: place * rows * cols, rows: rows, cols: cols}, nil
	}
}

func product(dims []int) int {
	n := 1
	for _, dim := range dims {
		n *= dim
	}
	return n
}

// A source is a matrix that is still in its file.
type source struct {
	window
	file  *File
	name  string
	entry *entry
	dtype tensor.DType
}

func (f *File) locate(name string, choose func(shape []int) (window, error)) (s *source, err error) {
	s = &source{file: f, name: name}
	s.entry, err = f.entry(name)
	if err != nil {
		return nil, err
	}
	s.dtype, err = s.entry.dtype()
	if err != nil {
		return nil, f.errorf("tensor %q %w", name, err)
	}
	s.window, err = choose(s.entry.Shape)
	if err != nil {
		return nil, f.errorf("tensor %q is %s with shape %v, %w", name, s.entry.Type, s.entry.Shape, err)
	}
	return s, nil
}

func (s *source) Rows() int           { return s.rows }
func (s *source) Cols() int           { return s.cols }
func (s *source) DType() tensor.DType { return s.dtype }

func (s *source) ReadRows(dst tensor.Matrix, first int) error {
	if first < 0 || dst.Rows() > s.rows-first || dst.Cols() != s.cols {
		return s.file.errorf("tensor %q is %d×%d, and has no %d×%d from row %d on", s.name, s.rows, s.cols, dst.Rows(), dst.Cols(), first)
	}
	if m := view.Matrix(dst); m.Contiguous(view.DType(s.dtype)) {
		return s.read(m, first)
	}
	m := view.New(view.DType(s.dtype), dst.Rows(), s.cols)
	if err := s.read(m, first); err != nil {
		return err
	}
	return tensor.Matrix(m).ReadRows(dst, 0)
}

func readAll(s *source, err error) (tensor.Matrix, error) {
	if err != nil {
		return tensor.Matrix{}, err
	}
	m := view.New(view.DType(s.dtype), s.rows, s.cols)
	if err := s.read(m, 0); err != nil {
		return tensor.Matrix{}, err
	}
	return tensor.Matrix(m), nil
}

// read fills a contiguous matrix of the source's type and width, from the given row on.
func (s *source) read(m view.Matrix, row int) error {
	return s.file.reading(s.name, func() error {
		if err := m.Err(); err != nil {
			return err
		}
		return s.entry.read(m, s.first+row*s.cols)
	})
}

// reading keeps the file open while some of a tensor is read.
func (f *File) reading(name string, read func() error) error {
	if !f.reads.Enter() {
		return f.errorf("%w", os.ErrClosed)
	}
	defer f.reads.Leave()
	if err := read(); err != nil {
		return f.errorf("tensor %q cannot be read: %w", name, err)
	}
	return nil
}

// Checksum lets packmul's models tell whether a matrix that they left in its file is still the same.
func (s *source) Checksum(ctx context.Context) (sum uint32, err error) {
	const pieceValues = 128 << 10
	table := crc32.MakeTable(crc32.Castagnoli)
	piece := view.New(view.DType(s.dtype), min(1+pieceValues/max(s.cols, 1), s.rows), s.cols)
	for row := 0; row < s.rows && err == nil; row += piece.Rows() {
		err = cmp.Or(ctx.Err(), s.read(piece, min(row, s.rows-piece.Rows())))
		sum = crc32.Update(sum, table, piece.Bytes())
	}
	return sum, err
}
