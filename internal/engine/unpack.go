package engine

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

const (
	// stripOutputs are unpacked together, so that a chunk is read once for all of them.
	stripOutputs = 16
	stripDepth   = 2 * kernel.RowBlock
)

// A strip is some adjacent outputs of one panel, and some values of k that start a chunk and a turn.
// It is unpacked with all of its outputs for one k, and then for the next.
type strip struct {
	panel
	index           int // of the panel
	output, outputs int
	k0, depth       int
}

// Unpack copies rows of the weights into dst, from row first on. It reads any layout, whatever CPU it was made for.
func (o *Operand) Unpack(s *Scratch, dst view.Matrix, first int) {
	var from strip
	for i := 0; i < dst.Rows(); i += from.outputs {
		from.index = (first + i) / o.Width
		from.panel = o.panelAt(from.index)
		from.output = (first + i) % o.Width
		from.outputs = min(stripOutputs, dst.Rows()-i, o.Width-from.output)
		for from.k0 = 0; from.k0 < o.In; from.k0 += stripDepth {
			from.depth = min(stripDepth, o.In-from.k0)
			to := dst.Slice(i, i+from.outputs, from.k0, from.k0+from.depth)
			copyStrip(s, to.T(), o.unpackStrip(s, &from, dst.DType()))
		}
	}
}

// unpackStrip returns a strip's weights with a row for each k, in their own type or the wanted one.
func (o *Operand) unpackStrip(s *Scratch, from *strip, wanted view.DType) view.Matrix {
	if o.HasIntegers() {
		return o.unpackIntegers(s, from)
	}
	if routine := o.widener(from); routine != nil && wanted == view.Float32 {
		return view.Dense(view.Float32, from.depth, from.outputs, o.Width, o.widen(s, routine, from).Add(4*from.output))
	}
	values := (from.depth + 1) * from.outputs // decoding takes k in pairs
	room := s.Room(values * o.Type.Size())
	switch {
	case o.IsCompact():
		o.decode(mem.Slice[uint16](room, values), from)
	case o.Type == view.Float32:
		gather(mem.Slice[uint32](room, values), from, o.In)
	default:
		gather(mem.Slice[uint16](room, values), from, o.In)
	}
	return view.Dense(o.Type, from.depth, from.outputs, from.outputs, room)
}

func copyStrip(s *Scratch, dst, src view.Matrix) {
	// Where both sides are one run of memory, so is the copy.
	if dst.Contiguous(dst.DType()) && src.Contiguous(src.DType()) {
		all := src.Rows() * src.Cols()
		dst = view.Dense(dst.DType(), 1, all, all, dst.Ptr(0, 0))
		src = view.Dense(src.DType(), 1, all, all, src.Ptr(0, 0))
	}
	rows.Native().Copy(&s.Rows, dst, src)
}

// place returns where an output's first value lies in a plain chunk, and the distance to its next, in values.
func (p *panel) place(output int) (at, step int) {
	if p.Order == kernel.Halves {
		return output, p.Width
	}
	return output * p.ChunkDepth(), 1
}

// gather unpacks a strip of a plain panel.
func gather[T uint16 | uint32](dst []T, from *strip, in int) {
	depth := from.ChunkDepth()
	at, step := from.place(from.output)
	apart, _ := from.place(1)
	for chunk, k := from.k0/depth, 0; k < from.depth; chunk, k = chunk+1, k+depth {
		count := min(depth, from.depth-k)
		if from.Order == kernel.RowBlocks {
			apart = min(depth, in-from.k0-k)
			at = from.output * apart
		}
		values := mem.Slice[T](from.chunk(chunk), at+(from.outputs-1)*apart+(count-1)*step+1)
		for j := range count {
			row, source := dst[(k+j)*from.outputs:][:from.outputs], at+j*step
			for i := range row {
				row[i] = values[source+i*apart]
			}
		}
	}
}

// A codedPlace is where a value's low byte and its code lie in a compact chunk.
type codedPlace struct{ low, code, shift uint8 }

// decode unpacks a strip of a compact panel.
func (o *Operand) decode(dst []uint16, from *strip) {
	table, directory := o.sideOf(from.index)
	var highs [16]uint16
	for code := range highs {
		highs[code] = uint16(table[code]) << 8
	}
	var room [2 * stripOutputs]codedPlace
	places := room[:2*from.outputs]
	for i := range places {
		at, step := from.place(from.output + i%from.outputs)
		low := lowBytePlace(at+i/from.outputs*step, from.CodeLanes)
		places[i] = codedPlace{uint8(low), uint8(2*from.Width + low%from.Width), uint8(low / from.Width * 4)}
	}
	for k := 0; k < from.depth; k += 2 {
		chunk := mem.Slice[byte](from.chunk((from.k0+k)/2), 3*from.Width)
		decodeChunk(dst[k*from.outputs:], chunk, places, &highs)
	}
	for turn := from.k0 / compactTurnDepth; turn*compactTurnDepth < from.k0+from.depth; turn++ {
		for _, escape := range o.Escapes[directory[turn]:directory[turn+1]] {
			output, k := from.locate(int(escape >> 8))
			output -= from.output
			k += turn*compactTurnDepth - from.k0
			if output >= 0 && output < from.outputs && k < from.depth {
				value := &dst[k*from.outputs+output]
				*value = *value&0xff | uint16(escape)<<8
			}
		}
	}
}

func decodeChunk(dst []uint16, chunk []byte, places []codedPlace, highs *[16]uint16) {
	dst = dst[:len(places)]
	for i, place := range places {
		dst[i] = highs[chunk[place.code]>>(place.shift&7)&15] | uint16(chunk[place.low])
	}
}
