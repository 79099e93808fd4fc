package npy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A Reader reads an array of floats, integers or booleans, in either byte order and
// either element order. It gives rows of the last dimension, and holds few of them in memory.
type Reader struct {
	*header
	file   *os.File
	spool  *os.File // a copy of a pipe's data, where that must be read out of order
	data   io.ReaderAt
	row    int
	buffer []byte
}

// Open reads a file's header. The caller closes file after the reader.
func Open(file *os.File) (*Reader, error) {
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	r := &Reader{header: h, file: file, buffer: make([]byte, 1<<20)}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		r.data = io.NewSectionReader(file, h.bytes, r.dataBytes())
		if info.Size()-h.bytes < r.dataBytes() {
			err = r.truncated()
		}
	case h.fortran:
		r.spool, err = os.CreateTemp("", "packmul-input-")
		if err == nil {
			r.data = r.spool
			_, err = io.CopyN(r.spool, file, r.dataBytes())
		}
	}
	if err != nil {
		return nil, errors.Join(r.explain(err), r.Close())
	}
	return r, nil
}

// Close removes what the reader has made.
func (r *Reader) Close() error {
	if r.spool == nil {
		return nil
	}
	return errors.Join(r.spool.Close(), os.Remove(r.spool.Name()))
}

// Shape returns the dimensions, outermost first.
func (r *Reader) Shape() []int { return r.shape }

// Width returns the values in a row.
func (r *Reader) Width() int {
	if len(r.shape) == 0 {
		return 1
	}
	return r.shape[len(r.shape)-1]
}

// RowsLeft returns how many rows have not been read.
func (r *Reader) RowsLeft() int { return r.count/max(r.Width(), 1) - r.row }

func (r *Reader) dataBytes() int64 { return int64(r.count) * int64(r.size) }

func (r *Reader) truncated() error {
	return fmt.Errorf("the file is truncated: shape %s needs %d bytes of data; save it again", FormatShape(r.shape), r.dataBytes())
}

func (r *Reader) explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return r.truncated()
	}
	return err
}

// ReadRows fills dst with the next rows.
func (r *Reader) ReadRows(dst []float32) (err error) {
	if len(dst) == 0 {
		return nil
	}
	if r.fortran && len(r.shape) > 1 {
		err = r.gather(dst)
	} else {
		err = r.stream(dst)
	}
	r.row += len(dst) / r.Width()
	return r.explain(err)
}

func (r *Reader) stream(dst []float32) error {
	for values := range slices.Chunk(dst, len(r.buffer)/r.size) {
		if _, err := io.ReadFull(r.file, r.buffer[:len(values)*r.size]); err != nil {
			return err
		}
		for i := range values {
			values[i] = r.decode(r.buffer[i*r.size:][:r.size])
		}
	}
	return nil
}

// gather reads rows in Fortran's order, where each column is a run that holds the rows shuffled.
func (r *Reader) gather(dst []float32) error {
	const gapBytes = 4096 // reading so much in vain is cheaper than another read
	type place struct{ inFile, inDst int }
	width := r.Width()
	places := make([]place, len(dst)/width)
	for i := range places {
		position, rest := 0, r.row+i
		for _, dim := range slices.Backward(r.shape[:len(r.shape)-1]) {
			position, rest = position*dim+rest%dim, rest/dim
		}
		places[i] = place{position * r.size, i * width}
	}
	slices.SortFunc(places, func(a, b place) int { return a.inFile - b.inFile })
	for len(places) > 0 {
		first, n := places[0].inFile, 1
		for n < len(places) && places[n].inFile-places[n-1].inFile <= gapBytes && places[n].inFile-first < len(r.buffer) {
			n++
		}
		run := r.buffer[:places[n-1].inFile-first+r.size]
		for col := range width {
			if _, err := r.data.ReadAt(run, r.dataBytes()/int64(width)*int64(col)+int64(first)); err != nil {
				return err
			}
			for _, p := range places[:n] {
				dst[p.inDst+col] = r.decode(run[p.inFile-first:][:r.size])
			}
		}
		places = places[n:]
	}
	return nil
}
