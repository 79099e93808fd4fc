package prepack

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/backend/packed"
	"github.com/packmul/packmul/internal/engine"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/view"
)

// A file of packed layers is a safetensors file of bytes. docs/packed.md describes it.
const (
	// FormatName is the value of "format" in its metadata.
	FormatName = "packmul-layers"
	// A file has the first version unless it holds integers, so that earlier releases can read it.
	firstVersion, int16Version = "1", "2"
	// checksumsName is the last tensor: a checksum of the header, and then one for each layer by the order of their names.
	checksumsName = "checksums"
	layerPrefix   = "layers/"
	// A layer's checksum is that of the checksums of its pieces, so that threads can share the work.
	checksumPiece = 1 << 20

	alignment      = 64
	maxHeaderBytes = 100_000_000 // safetensors' own limit
	maxLayers      = 1 << 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// metadata is the header's __metadata__, where safetensors allows only strings.
type metadata struct {
	Format  string `json:"format"`
	Version string `json:"version"`
	Layers  string `json:"layers"` // JSON: a description by each name
	Notes   string `json:"notes"`  // JSON: a string by each key
}

type tensorEntry struct {
	DType   string   `json:"dtype"`
	Shape   [1]int64 `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// A description is a layer's layout. Its tensor holds the streams, the tables and
// directories, the escapes and the bias, in that order, each padded to the alignment.
type description struct {
	Out          int    `json:"out"`
	In           int    `json:"in"`
	Type         string `json:"type"`
	Order        string `json:"order"`
	Width        int    `json:"panel_width"`
	EdgeWidth    int    `json:"last_panel_width"`
	Streams      int    `json:"streams"`
	CodeLanes    int    `json:"code_lanes"`
	PanelStride  int    `json:"panel_stride"`
	StreamStride int    `json:"stream_stride"`
	SideStride   int    `json:"side_stride"`
	Escapes      int    `json:"escapes"`
	Bias         bool   `json:"bias"`
	Source       string `json:"source_type"`
	Rounded      bool   `json:"rounded"`
	Settled      bool   `json:"stays_plain"`
}

var (
	typeNames  = []string{view.Float32: "float32", view.BFloat16: "bfloat16", view.Float16: "float16"}
	orderNames = []string{kernel.Words: "words", kernel.Halves: "halves", kernel.Quads: "quads", kernel.RowBlocks: "row_blocks", kernel.Integers: "int16_words", kernel.SplitIntegers: "int16_bytes"}
)

const int16Name = "int16"

// typeName says what the values are. The engine moves integers as it does bfloat16 values.
func typeName(p *kernel.Packing) string {
	if p.HasIntegers() {
		return int16Name
	}
	return typeNames[p.Type]
}

func describe(s *packed.Stored) description {
	return description{
		Out: s.Out, In: s.In, Type: typeName(&s.Packing), Order: orderNames[s.Order], Width: s.Width, EdgeWidth: s.EdgeWidth,
		Streams: s.Streams, CodeLanes: s.CodeLanes, PanelStride: s.PanelStride, StreamStride: s.StreamStride, SideStride: s.SideStride,
		Escapes: len(s.Escapes), Bias: len(s.Bias) > 0, Source: typeNames[s.Source], Rounded: s.Rounded, Settled: s.Settled,
	}
}

// stored checks a description, and returns the layer without its memory.
func (d *description) stored() (*packed.Stored, error) {
	dtype, source, order := slices.Index(typeNames, d.Type), slices.Index(typeNames, d.Source), slices.Index(orderNames, d.Order)
	if order >= int(kernel.Integers) {
		dtype = -1
		if d.Type == int16Name && d.Escapes == 0 {
			dtype = int(view.BFloat16)
		}
	}
	if min(dtype, source, order) < 0 {
		return nil, fmt.Errorf("its types %.20q and %.20q, or its order %.20q, are unknown", d.Type, d.Source, d.Order)
	}
	if d.Escapes < 0 || d.Escapes > min(math.MaxInt32, view.MaxBytes/4) {
		return nil, fmt.Errorf("it cannot have %d escapes", d.Escapes)
	}
	s := &packed.Stored{Source: view.DType(source), Rounded: d.Rounded, Settled: d.Settled}
	s.Layout = engine.Layout{
		Packing: kernel.Packing{Type: view.DType(dtype), Order: kernel.Order(order), Width: d.Width, Streams: d.Streams, CodeLanes: d.CodeLanes},
		Out:     d.Out, In: d.In, EdgeWidth: d.EdgeWidth, PanelStride: d.PanelStride, StreamStride: d.StreamStride, SideStride: d.SideStride,
	}
	return s, s.Check()
}

// The parts of a layer's tensor.
const (
	streamsPart = iota
	sidePart
	escapesPart
	biasPart
	partCount
)

// offsets returns where each part starts, and then the size of the tensor.
func (d *description) offsets(l *engine.Layout) (starts [partCount + 1]int64) {
	sizes := [partCount]int{streamsPart: l.Bytes(), sidePart: l.SideBytes(), escapesPart: 4 * d.Escapes}
	if d.Bias {
		sizes[biasPart] = 4 * d.Out
	}
	for i, size := range sizes {
		starts[i+1] = starts[i] + int64(size+padding(size))
	}
	return starts
}

func padding(bytes int) int { return -bytes & (alignment - 1) }

func checkByteOrder() error {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return fmt.Errorf("%w: packed layers are little-endian, and this machine is not", backend.ErrUnsupported)
	}
	return nil
}
