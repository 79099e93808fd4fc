package engine

import (
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

// readRecord reads the integers and the scale of an output's block at k.
func (o *Operand) readRecord(dst kernel.Record, output, k int) {
	index, output := output/o.Width, output%o.Width
	p := o.panelAt(index)
	for i := 0; i < len(dst.Integers); i += 2 {
		p.readWords(dst.Integers[i:i+2], output, k+i)
	}
	*dst.Scale = o.scaleOf(index, output, k)
}

func (o *Operand) scaleOf(panel, output, k int) float32 {
	if o.IsCompact() {
		return kernel.ScaleOfExponent(*mem.At[byte](o.blockSide(panel, k).Add(output)))
	}
	return *mem.At[float32](o.blockSide(panel, k).Add(4 * output))
}

// readWords reads the integers of k and the next, for adjacent outputs from the first.
func (p *panel) readWords(dst []int16, first, k int) {
	if p.Order == kernel.SplitIntegers {
		p.readSplit(dst, first, k)
		return
	}
	if !p.IsCompact() {
		copy(dst, mem.Slice[int16](p.chunk(k/2), 2*p.Width)[2*first:])
		return
	}
	chunk, step := mem.Slice[byte](p.chunk(k/4), 6*p.Width), k/2%2
	bytes, codes := chunk[step*2*p.Width:], chunk[4*p.Width:]
	for i := range dst {
		place := 2 * (2*first + i)
		if place >= 2*p.Width {
			place += 1 - 2*p.Width
		}
		dst[i] = int16(bytes[place]) * int16(kernel.Multipliers[codes[place]>>(4*step)&15])
	}
}

// unpackIntegers returns the weights that a strip's integers stand for, with a row for each k.
func (o *Operand) unpackIntegers(s *Scratch, from *strip) view.Matrix {
	const rowBytes = 4 * stripOutputs
	room, gains := s.Room((from.depth+1)*rowBytes), o.Gains()[from.k0:]
	var words [2 * stripOutputs]int16
	var scales [stripOutputs]float32
	decoded := o.decodeIntegers(s, from)
	for k := 0; k < from.depth; k += 2 {
		for i := 0; k%arithmetic.Block == 0 && i < from.outputs; i++ {
			scales[i] = o.scaleOf(from.index, from.output+i, from.k0+k)
		}
		source := &words
		if decoded != nil { // the copy has the scales and terms after each block
			source = (*[2 * stripOutputs]int16)(decoded[(k+k/arithmetic.Block*4)*o.Width+2*from.output:])
		} else {
			from.readWords(words[:2*from.outputs], from.output, from.k0+k)
		}
		dst := (*[2 * stripOutputs]float32)(mem.Slice[float32](room.Add(k*rowBytes), 2*stripOutputs))
		evenGain, oddGain := gains[k], gains[k+1]
		for i, scale := range &scales {
			dst[i] = float32(source[2*i]) * scale * evenGain
			dst[stripOutputs+i] = float32(source[2*i+1]) * scale * oddGain
		}
	}
	return view.Dense(view.Float32, from.depth, from.outputs, stripOutputs, room)
}

// decodeIntegers returns the copy that a tile leaves of a compact strip's panel, or nil if no tile does.
func (o *Operand) decodeIntegers(s *Scratch, from *strip) []int16 {
	routine := o.widener(from)
	if routine == nil {
		return nil
	}
	return mem.Slice[int16](o.widen(s, routine, from), 2*stripDepth*o.Width)
}
