// Package npy reads NumPy's .npy files of real numbers as float32, and writes float32 ones.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/internal/memory/view"
)

const (
	magic          = "\x93NUMPY"
	maxHeaderBytes = 1 << 16
)

type header struct {
	shape       []int
	count, size int
	bytes       int64 // up to the data
	kind        byte
	bigEndian   bool
	fortran     bool
}

func readHeader(r io.Reader) (*header, error) {
	prefix := make([]byte, len(magic)+2)
	n, err := io.ReadFull(r, prefix)
	switch {
	case n == 0 && errors.Is(err, io.EOF):
		return nil, errors.New("the file is empty")
	case n == 0:
		return nil, err
	case bytes.HasPrefix(prefix, []byte("PK")):
		return nil, errors.New("this is a zip archive (.npz or PyTorch); save one array with numpy.save")
	case !bytes.HasPrefix(prefix, []byte(magic)):
		return nil, errors.New("this is not a .npy file; save the array with numpy.save")
	}
	version, length := prefix[len(magic)], make([]byte, 4)
	if version < 1 || version > 3 {
		return nil, fmt.Errorf("this is .npy version %d, and only 1 to 3 can be read", version)
	}
	truncated := errors.New("the file is truncated within its header; save it again")
	if _, err := io.ReadFull(r, length[:min(2*version, 4)]); err != nil {
		return nil, truncated
	}
	if binary.LittleEndian.Uint32(length) > maxHeaderBytes {
		return nil, fmt.Errorf("its header is past the limit of %d bytes", maxHeaderBytes)
	}
	dictionary := make([]byte, binary.LittleEndian.Uint32(length))
	if _, err := io.ReadFull(r, dictionary); err != nil {
		return nil, truncated
	}
	h, err := parseHeader(string(dictionary))
	if err == nil {
		h.bytes = int64(len(prefix) + int(min(2*version, 4)) + len(dictionary))
	}
	return h, err
}

var (
	descrField   = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)`)
	fortranField = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeField   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\dL,\s]*)\)`)
	realType     = regexp.MustCompile(`^([<>|=]?)(f[248]|[iu][1248]|b1)$`)
)

func parseHeader(dictionary string) (*header, error) {
	descr, fortran, shape := descrField.FindStringSubmatch(dictionary), fortranField.FindStringSubmatch(dictionary), shapeField.FindStringSubmatch(dictionary)
	if descr == nil || fortran == nil || shape == nil {
		return nil, errors.New("its header is damaged: it needs descr, fortran_order and shape")
	}
	dtype := realType.FindStringSubmatch(descr[1])
	switch {
	case strings.HasPrefix(strings.TrimLeft(descr[1], "<>=|"), "c"):
		return nil, fmt.Errorf("it holds complex numbers (%.20q); save x.real or abs(x)", descr[1])
	case descr[1] == "":
		return nil, errors.New("it holds records; save one plain array of numbers")
	case dtype == nil:
		return nil, fmt.Errorf("its type %.20q is not one of NumPy's floats or integers; save x.astype('float32')", descr[1])
	}

	h := &header{kind: dtype[2][0], size: int(dtype[2][1] - '0'), bigEndian: dtype[1] == ">", fortran: fortran[1] == "True", count: 1}
	const maxRank = 64 // NumPy's
	for _, field := range strings.FieldsFunc(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		dim, err := strconv.Atoi(field)
		overflow, count := bits.Mul(uint(h.count), uint(max(dim, 1)))
		if err != nil || overflow != 0 || count > view.MaxBytes/8 || len(h.shape) == maxRank {
			return nil, fmt.Errorf("its shape (%.80s) is impossibly large", strings.Join(strings.Fields(shape[1]), " "))
		}
		h.shape, h.count = append(h.shape, dim), int(count)
	}
	if slices.Contains(h.shape, 0) {
		h.count = 0
	}
	return h, nil
}

func (h *header) decode(element []byte) float32 {
	if h.kind == 'f' && h.size == 4 && !h.bigEndian {
		return math.Float32frombits(binary.LittleEndian.Uint32(element))
	}
	var word [8]byte
	copy(word[:], element)
	if h.bigEndian {
		slices.Reverse(word[:h.size])
	}
	raw, unused := binary.LittleEndian.Uint64(word[:]), 64-8*h.size
	switch {
	case h.kind == 'i':
		return float32(int64(raw) << unused >> unused)
	case h.kind != 'f':
		return float32(raw)
	case h.size == 2:
		return view.WidenF16(uint16(raw))
	case h.size == 4:
		return math.Float32frombits(uint32(raw))
	}
	return float32(math.Float64frombits(raw))
}

// FormatShape writes a shape as Python does.
func FormatShape(shape []int) string {
	dims := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		dims += ","
	}
	return "(" + dims + ")"
}

// WriteHeader starts a float32 file. Its values follow, through WriteValues.
func WriteHeader(w io.Writer, shape []int) error {
	const prefixBytes, alignment = len(magic) + 4, 64
	dictionary := "{'descr': '<f4', 'fortran_order': False, 'shape': " + FormatShape(shape) + ", }"
	dictionary += strings.Repeat(" ", alignment-1-(prefixBytes+len(dictionary))%alignment) + "\n"
	prefix := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(dictionary)))
	_, err := w.Write(append(prefix, dictionary...))
	return err
}

// WriteValues writes the next values of a file.
func WriteValues(w io.Writer, values []float32) error {
	for piece := range slices.Chunk(values, 1<<14) {
		if err := binary.Write(w, binary.LittleEndian, piece); err != nil {
			return err
		}
	}
	return nil
}
