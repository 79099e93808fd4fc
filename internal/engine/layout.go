// Package engine computes products. A kernel describes itself, an [Operand] is a
// [Layout] and memory, and a serial routine computes one block with the [Scratch]
// that its caller passes in. docs/kernels.md describes it.
package engine

import (
	"errors"
	"fmt"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/rows"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/internal/memory/view"
)

//go:generate go run -C ../../tools ./asmgen -out ../internal/engine

// Layout says where each weight of an [Out, In] matrix lies. The matrix is cut into
// panels of adjacent outputs, which lie end to end in each stream. Strides are in
// bytes, and may leave any room beyond what the sizes need.
type Layout struct {
	kernel.Packing
	Out, In                   int
	EdgeWidth                 int // of the last panel, which may be narrower
	PanelStride, StreamStride int
	SideStride                int // between panels' tables, each followed by its directory, or their scales
}

// Panels returns the number of panels.
func (l *Layout) Panels() int { return CeilDiv(l.Out, l.Width) }

// Bytes returns the size of the streams.
func (l *Layout) Bytes() int { return l.Streams * l.StreamStride }

// SideBytes returns the size of the tables and directories, or of the scales and then the gains.
func (l *Layout) SideBytes() int {
	if l.HasIntegers() {
		return l.Panels()*l.SideStride + 4*roundUp(l.In, kernel.UnitDepth)
	}
	return l.Panels() * l.SideStride
}

// leastSide returns the bytes that each panel has beside its streams.
func (l *Layout) leastSide() int {
	switch {
	case l.HasIntegers():
		return CeilDiv(l.In, arithmetic.Block) * l.BlockSideBytes()
	case l.IsCompact():
		return kernel.TableBytes + 4*(l.turns()+1)
	}
	return 0
}

// packingOf returns the packing of one panel.
func (l *Layout) packingOf(panel int) kernel.Packing {
	p := l.Packing
	if panel == l.Panels()-1 {
		p.Width = l.EdgeWidth
	}
	return p
}

// strides returns how far apart a panel's chunks lie within a turn, and its turns.
func (l *Layout) strides(panel *kernel.Packing) (chunk, turn int) {
	bytes := panel.ChunkBytes()
	if l.Streams == 1 {
		return bytes, kernel.TurnChunks * bytes
	}
	return l.StreamStride, bytes
}

// paddedDepth returns In, rounded up to what is packed at a time.
func (l *Layout) paddedDepth() int {
	if l.HasIntegers() {
		return roundUp(l.In, kernel.TurnChunks*l.ChunkDepth())
	}
	return roundUp(l.In, rows.StripUnitBytes/l.Type.Size())
}

// turns returns the turns in a compact panel.
func (l *Layout) turns() int { return CeilDiv(l.In, compactTurnDepth) }

// leastStream returns the bytes that a stream needs for all the panels.
func (l *Layout) leastStream() int {
	if l.Out == 0 {
		return 0
	}
	last := l.packingOf(l.Panels() - 1)
	return (l.Panels()-1)*l.PanelStride + last.Offset(l.paddedDepth())
}

// spaceOut sets the strides. What is read at once must not share its cache sets, so they have a little padding.
func (l *Layout) spaceOut() {
	l.PanelStride = l.Offset(l.paddedDepth())
	if l.PanelStride > 0 && l.PanelStride%mem.L1WayBytes == 0 {
		l.PanelStride += mem.CacheLine
	}
	least := l.leastStream()
	slack := least / tuning.PlainSlack
	if l.IsCompact() {
		slack = least / tuning.CompactSlack
	}
	l.StreamStride, l.SideStride = least, l.leastSide()
	if l.Streams > 1 {
		l.StreamStride = streamStride(least, slack)
	}
}

// streamStride returns an odd number of eighths of an L1 way, as far from a multiple of half an L2 way as the slack allows.
func streamStride(least, slack int) int {
	const unit, period, enough = mem.L1WayBytes / 8, mem.L2WayBytes / 2, mem.L2WayBytes / 8
	stride, furthest := least, 0
	for s := roundUp(least+unit, 2*unit) - unit; s <= least+slack && furthest < enough; s += 2 * unit {
		if distance := min(s%period, period-s%period); distance > furthest {
			stride, furthest = s, distance
		}
	}
	return stride
}

// RowMajor returns the layout of a matrix whose rows lie one after another.
func RowMajor(dtype view.DType, out, in int) Layout {
	l := Layout{Packing: kernel.Packing{Type: dtype, Order: kernel.RowBlocks, Width: 1, Streams: 1}, Out: out, In: in, EdgeWidth: 1}
	l.PanelStride = l.Offset(l.paddedDepth())
	l.StreamStride = l.leastStream()
	return l
}

// CheckSize refuses weights whose packed size could not be counted.
func CheckSize(dtype view.DType, out, in int) error {
	const widestPanel, deepestTurn = 64, 32
	if (float64(out)+widestPanel)*(float64(in)+deepestTurn)*float64(dtype.Size()) > view.MaxBytes {
		return fmt.Errorf("%d×%d weights are past the limit of %d bytes", out, in, view.MaxBytes)
	}
	return nil
}

// Check says what is wrong with a layout that came from outside. If nothing is, every weight lies within Bytes.
func (l *Layout) Check() error {
	const widest = 1 << 10
	between := func(least, n, most int) bool { return least <= n && n <= most }
	switch {
	case l.Out < 0 || l.In < 0 || CheckSize(l.Type, l.Out, l.In) != nil:
		return fmt.Errorf("its size of %d×%d is impossible", l.Out, l.In)
	case !between(1, l.EdgeWidth, l.Width) || l.Width > widest || l.Out > 0 && (l.Out-1)%l.Width >= l.EdgeWidth:
		return fmt.Errorf("its panels of %d and %d outputs are impossible", l.Width, l.EdgeWidth)
	case l.Streams != 1 && (l.Streams != kernel.TurnChunks || l.Order > kernel.Halves && l.Order != kernel.Integers),
		l.HasIntegers() && (l.Type != view.BFloat16 || l.EdgeWidth != l.Width || l.Out == 0 || l.In == 0),
		l.Type == view.Float32 && (l.Order == kernel.Halves || l.Order == kernel.Quads),
		l.CodeLanes != 0 && !l.canDecode():
		return errors.New("its type, order, streams and lanes do not go together")
	case !between(l.Offset(l.paddedDepth()), l.PanelStride, view.MaxBytes/max(l.Panels(), 1)),
		!between(l.leastStream(), l.StreamStride, view.MaxBytes/l.Streams),
		!between(l.leastSide(), l.SideStride, view.MaxBytes/max(l.Panels(), 1)),
		(l.PanelStride|l.StreamStride|l.SideStride)%4 != 0:
		return errors.New("its strides do not fit its size")
	}
	return nil
}

func (l *Layout) canDecode() bool {
	if l.HasIntegers() {
		return l.Order == kernel.Integers && l.CodeLanes == 2*l.Width
	}
	return l.Type == view.BFloat16 && l.Order <= kernel.Halves && l.EdgeWidth == l.Width &&
		l.CodeLanes > 0 && l.CodeLanes%kernel.TableBytes == 0 && 2*l.Width%l.CodeLanes == 0
}

// CeilDiv divides, and rounds up. It spares a tiny call the divisions by one that it would mostly make.
func CeilDiv(a, b int) int {
	if b == 1 {
		return a
	}
	return (a + b - 1) / b
}

func roundUp(n, unit int) int { return CeilDiv(n, unit) * unit }
