package engine

import (
	"bytes"
	"errors"
	"slices"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// A compact panel keeps each bfloat16's low byte, and codes its high byte in four bits.
// docs/kernels.md gives the layout. An escape holds a value's place in its turn, above its high byte.
const compactTurnDepth = 2 * kernel.TurnChunks

// lowBytePlace returns where the low byte of a chunk's nth value lies. Interleaving
// works within 128-bit lanes, and fills one register from their lower halves and one from their upper.
func lowBytePlace(n, lanes int) int {
	unit, register, lane := n/lanes, n%lanes/(lanes/2), n%(lanes/2)/8
	return unit*lanes + lane*16 + register*8 + n%8
}

// valueAt undoes lowBytePlace.
func valueAt(place, lanes int) int {
	unit, lane, register := place/lanes, place%lanes/16, place%16/8
	return unit*lanes + register*lanes/2 + lane*8 + place%8
}

// locate returns the output and the k of a turn's nth value.
func (p *panel) locate(n int) (output, k int) {
	chunk, inChunk := n/(2*p.Width), n%(2*p.Width)
	if p.Order == kernel.Halves {
		return inChunk % p.Width, 2*chunk + inChunk/p.Width
	}
	return inChunk / 2, 2*chunk + inChunk%2
}

// sideOf returns a panel's table, and the index of the first escape of each turn and of the end.
func (o *Operand) sideOf(panel int) (table []byte, directory []uint32) {
	side := o.Side.Add(panel * o.SideStride)
	return mem.Slice[byte](side, kernel.TableBytes), mem.Slice[uint32](side.Add(kernel.TableBytes), o.turns()+1)
}

// CheckEscapes says what is wrong with directories and escapes that came from outside.
func (o *Operand) CheckEscapes() error {
	for panel := 0; panel < o.Panels() && o.HasEscapes(); panel++ {
		if _, directory := o.sideOf(panel); !slices.IsSorted(directory) || int64(directory[o.turns()]) > int64(len(o.Escapes)) {
			return errors.New("its directory of escapes leads outside them")
		}
	}
	for _, escape := range o.Escapes {
		if int(escape>>8) >= compactTurnDepth*o.Width {
			return errors.New("an escape lies outside its turn")
		}
	}
	return nil
}

// Compress writes one panel of bfloat16 weights into a compact operand. It returns the
// panel's escapes, for SetEscapes, and how many of its turns have any.
func (o *Operand) Compress(s *Scratch, index int, weights view.Matrix) (escapes []uint32, escapedTurns int) {
	const depth = tuning.PackBlockBytes / 2
	to, coding := o.panelAt(index), &s.coding
	table, directory := o.sideOf(index)
	var counts Histogram
	counts.Sample(&weights)
	counts.chooseTable(coding)
	copy(table, coding.Table[:])

	values := depth * o.Width
	plain := panel{Packing: o.Packing, first: s.Room(3 * values), chunkStride: 4 * o.Width, turnStride: kernel.TurnChunks * 4 * o.Width}
	plain.CodeLanes, plain.Streams = 0, 1
	coding.Plain, coding.Escaped, coding.ChunkStride, coding.TurnStride = plain.first, plain.first.Add(2*values), to.chunkStride, to.turnStride
	if weights.Rows() < o.Width {
		clear(mem.Slice[uint16](plain.first, values))
	}
	turnValues := compactTurnDepth * o.Width
	for k0 := 0; k0 < o.In; k0 += depth {
		piece := weights.Slice(0, weights.Rows(), k0, min(k0+depth, o.In))
		plain.pack(s, o.routines(), piece)
		coding.Compact, coding.Turns = to.chunk(k0/2), CeilDiv(piece.Cols(), compactTurnDepth)
		o.gemm.Compress(coding)

		flags := mem.Slice[byte](coding.Escaped, coding.Turns*turnValues)
		for place := nextEscape(flags, 0); place < len(flags); place = nextEscape(flags, place+1) {
			n := valueAt(place, o.CodeLanes)
			// Padding is never multiplied, except for the zero that completes a pair.
			if output, k := plain.locate(n); output < piece.Rows() && k&^1 < piece.Cols() {
				escapes = append(escapes, uint32(n%turnValues)<<8|uint32(mem.Slice[uint16](plain.first, values)[n]>>8))
				directory[(k0+k)/compactTurnDepth+1]++
			}
		}
	}
	for turn := 1; turn < len(directory); turn++ {
		escapedTurns += int(min(directory[turn], 1))
		directory[turn] += directory[turn-1]
	}
	return escapes, escapedTurns
}

func nextEscape(flags []byte, from int) int {
	if i := bytes.IndexByte(flags[from:], 1); i >= 0 {
		return from + i
	}
	return len(flags)
}

// SetEscapes joins the panels' escapes, once all are compressed.
func (o *Operand) SetEscapes(byPanel [][]uint32) {
	o.Escapes = slices.Concat(byPanel...)
	first := uint32(0)
	for panel, escapes := range byPanel {
		_, directory := o.sideOf(panel)
		for turn := range directory {
			directory[turn] += first
		}
		first += uint32(len(escapes))
	}
}

// PanelTurns returns the turns in each compact panel.
func (o *Operand) PanelTurns() int { return o.turns() }
