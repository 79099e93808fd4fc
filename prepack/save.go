package prepack

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Write writes a file of packed layers. Their memory must stay as it is meanwhile.
func Write(w io.Writer, layers map[string]*packed.Stored, notes map[string]string) error {
	names := slices.Sorted(maps.Keys(layers))
	header, err := makeHeader(names, layers, notes)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	checksums := []uint32{crc32.Checksum(header, castagnoli)}
	for _, name := range names {
		summed := &summingWriter{to: w}
		if err := writeLayer(summed, layers[name]); err != nil {
			return err
		}
		checksums = append(checksums, summed.checksum())
	}
	return binary.Write(w, binary.LittleEndian, checksums)
}

func makeHeader(names []string, layers map[string]*packed.Stored, notes map[string]string) ([]byte, error) {
	if err := checkByteOrder(); err != nil {
		return nil, err
	}
	if len(layers) > maxLayers {
		return nil, fmt.Errorf("%d layers are past the limit of %d", len(layers), maxLayers)
	}
	// JSON would change such text in silence.
	for _, s := range slices.Concat(names, slices.Collect(maps.Keys(notes)), slices.Collect(maps.Values(notes))) {
		if !utf8.ValidString(s) {
			return nil, fmt.Errorf("the name or note %.60q is not UTF-8", s)
		}
	}
	members, descriptions, end := map[string]json.RawMessage{}, map[string]description{}, int64(0)
	addTensor := func(name, dtype string, elements, bytes int64) {
		members[name], end = encode(tensorEntry{dtype, [1]int64{elements}, [2]int64{end, end + bytes}}), end+bytes
	}
	version := firstVersion
	for _, name := range names {
		if layers[name].HasIntegers() {
			version = int16Version
		}
		d := describe(layers[name])
		descriptions[name] = d
		size := d.offsets(&layers[name].Layout)[partCount]
		addTensor(layerPrefix+name, "U8", size, size)
	}
	addTensor(checksumsName, "U32", int64(1+len(names)), int64(4+4*len(names)))
	members["__metadata__"] = encode(metadata{FormatName, version, string(encode(descriptions)), string(encode(notes))})

	text := encode(members)
	text = append(text, strings.Repeat(" ", padding(8+len(text)))...)
	if len(text) > maxHeaderBytes {
		return nil, fmt.Errorf("its names and notes are past the limit of %d bytes", maxHeaderBytes)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}

func encode[T tensorEntry | metadata | map[string]string | map[string]description | map[string]json.RawMessage](value T) []byte {
	text, _ := json.Marshal(value) // these types cannot fail
	return text
}

func writeLayer(w io.Writer, s *packed.Stored) error {
	var zeros [alignment]byte
	parts := [partCount][]byte{
		sidePart:    mem.Slice[byte](s.Side, s.SideBytes()),
		escapesPart: mem.Slice[byte](mem.Start(s.Escapes), 4*len(s.Escapes)),
		biasPart:    mem.Slice[byte](mem.Start(s.Bias), 4*len(s.Bias)),
	}
	written := 0
	if s.Fill == nil {
		parts[streamsPart] = mem.Slice[byte](s.Data, s.Bytes())
	} else {
		row := mem.Aligned(s.PanelStride)
		for i := range s.Out {
			if err := s.Fill(view.Dense(s.Type, 1, s.In, s.In, mem.Start(row)), i); err != nil {
				return err
			}
			if _, err := w.Write(row); err != nil {
				return err
			}
		}
		written = s.Bytes()
	}
	for _, part := range parts {
		written += len(part)
		for _, b := range [][]byte{part, zeros[:padding(written)]} {
			if _, err := w.Write(b); err != nil {
				return err
			}
		}
		written += padding(written)
	}
	return nil
}

// A summingWriter finds the checksum of what passes through it.
type summingWriter struct {
	to      io.Writer
	pieces  []uint32
	written int // of the last piece
}

func (w *summingWriter) Write(p []byte) (int, error) {
	w.add(p)
	return w.to.Write(p)
}

func (w *summingWriter) add(rest []byte) {
	for len(rest) > 0 {
		if len(w.pieces) == 0 || w.written == checksumPiece {
			w.pieces, w.written = append(w.pieces, 0), 0
		}
		n, last := min(len(rest), checksumPiece-w.written), &w.pieces[len(w.pieces)-1]
		*last = crc32.Update(*last, castagnoli, rest[:n])
		w.written += n
		rest = rest[n:]
	}
}

func (w *summingWriter) checksum() uint32 { return joinChecksums(w.pieces) }

func joinChecksums(pieces []uint32) uint32 {
	return crc32.Checksum(mem.Slice[byte](mem.Start(pieces), 4*len(pieces)), castagnoli)
}
