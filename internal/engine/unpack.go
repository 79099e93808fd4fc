package engine

import (
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// Unpack copies rows of the weights into dst, from row first on. It reads any layout, whatever CPU it was made for.
func (o *Operand) Unpack(s *Scratch, dst view.Matrix, first int) {
	const piece = 16 * kernel.RowBlock
	room := s.Room(piece * o.Type.Size())
	for i := range dst.Rows() {
		index, output := (first+i)/o.Width, (first+i)%o.Width
		p := o.panelAt(index)
		for k := 0; k < o.In; k += piece {
			n := min(piece, o.In-k)
			switch {
			case o.IsCompact():
				o.decode(mem.Slice[uint16](room, n), &p, index, output, k)
			case o.Type == view.Float32:
				gather(mem.Slice[uint32](room, n), &p, output, k, o.In)
			default:
				gather(mem.Slice[uint16](room, n), &p, output, k, o.In)
			}
			rows.For(isa.Native()).Copy(&s.Rows, dst.Slice(i, i+1, k, k+n), view.Dense(o.Type, 1, n, n, room))
		}
	}
}

// place returns where an output's first value lies in a plain chunk, and the distance to its next, in values.
func (p *panel) place(output int) (at, step int) {
	if p.Order == kernel.Halves {
		return output, p.Width
	}
	return output * p.ChunkDepth(), 1
}

// gather reads one output's weights from k0 on, which starts a chunk.
func gather[T uint16 | uint32](dst []T, p *panel, output, k0, in int) {
	depth := p.ChunkDepth()
	at, step := p.place(output)
	for chunk, k := k0/depth, 0; k < len(dst); chunk, k = chunk+1, k+depth {
		count := min(depth, len(dst)-k)
		if p.Order == kernel.RowBlocks {
			at = output * min(depth, in-k0-k)
		}
		values := mem.Slice[T](p.chunk(chunk), at+(count-1)*step+1)
		for j := range count {
			dst[k+j] = values[at+j*step]
		}
	}
}

// decode is gather for a compact panel.
func (o *Operand) decode(dst []uint16, p *panel, index, output, k0 int) {
	table, directory := o.sideOf(index)
	at, step := p.place(output)
	for parity := range 2 {
		place := lowBytePlace(at+parity*step, p.CodeLanes)
		codeAt, shift := 2*p.Width+place%p.Width, place/p.Width*4
		for k := parity; k < len(dst); k += 2 {
			chunk := mem.Slice[byte](p.chunk((k0+k)/2), 3*p.Width)
			dst[k] = uint16(table[chunk[codeAt]>>shift&15])<<8 | uint16(chunk[place])
		}
	}
	for turn := k0 / compactTurnDepth; turn*compactTurnDepth < k0+len(dst); turn++ {
		for _, escape := range o.Escapes[directory[turn]:directory[turn+1]] {
			escaped, k := p.locate(int(escape >> 8))
			k += turn*compactTurnDepth - k0
			if escaped == output && k < len(dst) {
				dst[k] = dst[k]&0xff | uint16(escape)<<8
			}
		}
	}
}
