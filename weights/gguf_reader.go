package weights

import (
	"github.com/packmul/packmul/internal/files/headers"

	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// ggufReader reads a header's fields. After its first error, it reads zeros.
type ggufReader struct {
	in             *bufio.Reader
	position, size int64
	limit          uint64 // of position
	err            error
}

func newGGUFReader(source io.ReaderAt, position, size int64) *ggufReader {
	in := bufio.NewReader(io.NewSectionReader(source, position, size-position))
	return &ggufReader{in: in, position: position, size: size, limit: headers.MaxBytes}
}

func (r *ggufReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// holds reports whether count items of the given size can still be in the header.
func (r *ggufReader) holds(count, size uint64) bool {
	end := uint64(r.position) + min(count, headers.MaxBytes)*size
	if end > r.limit {
		r.fail(fmt.Errorf("its header is damaged, or past the limit of %d bytes", headers.MaxBytes))
	} else if end > uint64(r.size) {
		r.fail(cutOff(end, r.size))
	}
	return r.err == nil
}

func (r *ggufReader) skip(n uint64) {
	if r.holds(n, 1) {
		_, r.err = r.in.Discard(int(n))
		r.position += int64(n)
	}
}

func (r *ggufReader) unsigned(size uint64) uint64 {
	var b [8]byte
	if r.holds(size, 1) {
		peeked, err := r.in.Peek(int(size))
		copy(b[:], peeked)
		r.fail(err)
		r.skip(size)
	}
	return binary.LittleEndian.Uint64(b[:])
}

func (r *ggufReader) text() string {
	n := r.unsigned(8)
	if !r.holds(n, 1) {
		return ""
	}
	b := make([]byte, n)
	_, r.err = io.ReadFull(r.in, b)
	r.position += int64(n)
	return string(b)
}

// ggufKinds lists the types of metadata by their number, with the least bytes that a value takes.
var ggufKinds = []struct {
	name string
	size uint64
}{
	{"uint8", 1}, {"int8", 1}, {"uint16", 2}, {"int16", 2}, {"uint32", 4}, {"int32", 4}, {"float32", 4},
	{"bool", 1}, {"string", 8}, {"array", 12}, {"uint64", 8}, {"int64", 8}, {"float64", 8},
}

func (r *ggufReader) kind() (name string, size uint64) {
	id := r.unsigned(4)
	if id >= uint64(len(ggufKinds)) {
		r.fail(fmt.Errorf("its header is damaged: a metadata value has the unknown type %d", id))
		id = 0
	}
	return ggufKinds[id].name, ggufKinds[id].size
}

// value reads a type and a value into d, or passes over them if d is nil.
func (r *ggufReader) value(d *decoded, wantsArray bool) {
	kind, size := r.kind()
	count, isArray := uint64(1), kind == "array"
	if isArray {
		kind, size = r.kind()
		count = r.unsigned(8)
	}
	if isArray && d != nil && !wantsArray {
		count = 0
	}
	if d == nil || kind == "array" {
		r.skipValues(kind, size, count, 0)
		count = 0
	}
	if d == nil {
		return
	}
	d.kind, d.isArray = kind, isArray
	for ; count > 0 && r.holds(count, size); count-- {
		r.element(d, size)
	}
}

func (r *ggufReader) skipValues(kind string, size, count uint64, depth int) {
	const maxDepth = 8
	switch {
	case !r.holds(count, size):
	case depth > maxDepth:
		r.fail(errors.New("its metadata has arrays nested more than 8 deep"))
	case kind == "string":
		for ; count > 0 && r.err == nil; count-- {
			r.skip(r.unsigned(8))
		}
	case kind == "array":
		for ; count > 0 && r.err == nil; count-- {
			inner, innerSize := r.kind()
			r.skipValues(inner, innerSize, r.unsigned(8), depth+1)
		}
	default:
		r.skip(count * size)
	}
}

func (r *ggufReader) element(d *decoded, size uint64) {
	if d.kind == "string" {
		d.strings = append(d.strings, r.text())
		return
	}
	switch raw, unused := r.unsigned(size), 64-8*size; d.kind {
	case "bool":
		d.bools = append(d.bools, raw != 0)
	case "float32":
		d.floats = append(d.floats, float64(math.Float32frombits(uint32(raw))))
	case "float64":
		d.floats = append(d.floats, math.Float64frombits(raw))
	default:
		value := int64(raw)
		if d.kind[0] == 'i' {
			value = value << unused >> unused
		} else if value < 0 {
			r.fail(fmt.Errorf("%d does not fit an int", raw))
		}
		if int64(int(value)) != value {
			r.fail(fmt.Errorf("%d does not fit an int", value))
		}
		d.ints = append(d.ints, int(value))
	}
}
