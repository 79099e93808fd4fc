package prepack

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
)

// ErrNotPacked means that a file is something other than packed layers.
var ErrNotPacked = errors.New("this is not a file of packed layers; make one with linear.Save or packmul pack")

// contents is what a header says, once it has been checked.
type contents struct {
	layers map[string]*storedLayer
	notes  map[string]string
}

type storedLayer struct {
	description
	first, end int64 // in the file
	checksum   uint32
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged: %s; pack it again", fmt.Sprintf(format, args...))
}

func cutShort(needed, size int64) error {
	return fmt.Errorf("the file is truncated: it needs at least %d bytes and has %d; copy or pack it again", needed, size)
}

// readHeader returns a file's first bytes, up to its tensors.
func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	var prefix [9]byte
	if size < int64(len(prefix)) {
		return nil, cutShort(int64(len(prefix)), size)
	}
	if _, err := file.ReadAt(prefix[:], 0); err != nil {
		return nil, err
	}
	switch length := binary.LittleEndian.Uint64(prefix[:]); {
	case prefix[8] != '{' || length > maxHeaderBytes:
		return nil, ErrNotPacked
	case 8+int64(length) > size:
		return nil, cutShort(8+int64(length), size)
	default:
		header := make([]byte, 8+length)
		_, err := file.ReadAt(header, 0)
		return header, err
	}
}

// readContents checks the header against its checksum before it takes anything but the version from it.
func readContents(file io.ReaderAt, size int64) (*contents, error) {
	header, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	var head struct {
		Metadata  metadata    `json:"__metadata__"`
		Checksums tensorEntry `json:"checksums"`
	}
	if !bytes.Contains(header, []byte(FormatName)) {
		return nil, ErrNotPacked
	}
	err = json.Unmarshal(header[8:], &head)
	switch m := &head.Metadata; {
	case m.Format == FormatName && m.Version != firstVersion && m.Version != int16Version:
		return nil, fmt.Errorf("the file has version %.20q, and this packmul reads versions up to %s; use a newer packmul, or pack it again", m.Version, int16Version)
	case err != nil:
		return nil, damaged("its header cannot be read (%v)", err)
	case m.Format != FormatName:
		return nil, ErrNotPacked
	}

	dataStart, first, end := int64(len(header)), head.Checksums.Offsets[0], head.Checksums.Offsets[1]
	if first < 0 || end <= first || end-first > 4+4*maxLayers || (end-first)%4 != 0 || end > math.MaxInt64/2 {
		return nil, damaged("it has no checksums")
	}
	if dataStart+end > size {
		return nil, cutShort(dataStart+end, size)
	}
	checksums := make([]uint32, (end-first)/4)
	if err := binary.Read(io.NewSectionReader(file, dataStart+first, end-first), binary.LittleEndian, checksums); err != nil {
		return nil, err
	}
	if crc32.Checksum(header, castagnoli) != checksums[0] {
		return nil, damaged("its header does not match its checksum")
	}
	return listLayers(header, &head.Metadata, first, checksums[1:])
}

// listLayers checks that each layer's layout fits its tensor, and that the tensors lie in the data before dataEnd.
func listLayers(header []byte, m *metadata, dataEnd int64, checksums []uint32) (*contents, error) {
	c := &contents{layers: map[string]*storedLayer{}}
	var descriptions map[string]description
	var tensors map[string]tensorEntry
	readable := json.Unmarshal([]byte(m.Layers), &descriptions) == nil && json.Unmarshal([]byte(m.Notes), &c.notes) == nil && json.Unmarshal(header[8:], &tensors) == nil
	if !readable || len(descriptions) != len(checksums) {
		return nil, damaged("its list of layers cannot be read")
	}
	for i, name := range slices.Sorted(maps.Keys(descriptions)) {
		d, offsets, dataStart := descriptions[name], tensors[layerPrefix+name].Offsets, int64(len(header))
		s, err := d.stored()
		if err != nil {
			return nil, damaged("layer %.200q: %v", name, err)
		}
		if offsets[0] < 0 || offsets[0] > offsets[1] || offsets[1] > dataEnd || offsets[1]-offsets[0] != d.offsets(&s.Layout)[partCount] ||
			(dataStart+offsets[0])%alignment != 0 {
			return nil, damaged("layer %.200q does not fit its place", name)
		}
		c.layers[name] = &storedLayer{d, dataStart + offsets[0], dataStart + offsets[1], checksums[i]}
	}
	return c, nil
}
