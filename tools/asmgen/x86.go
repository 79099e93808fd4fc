package main

import (
	"fmt"
	"strings"

	"github.com/packmul/packmul/internal/engine/tuning"
)

// x86 writes AVX2 or AVX-512. Go's syntax puts the destination last.
type x86 struct {
	*file
	target
	registers int
}

func avx2(f *file) x86 {
	kernels := []kernel{
		{weights: weightsF32, order: "Words", widePanels: tuning.WidePanels, isSparse: true},
		{weights: weightsBF16, order: "Words", widePanels: tuning.WidePanels, widenTiles: tuning.WidenTiles},
		{weights: weightsF16, order: "Halves", widePanels: tuning.WidePanels, widenTiles: tuning.WidenTiles},
		{weights: weightsBF16, order: "Words", source: compactPanel, widenTiles: tuning.DecodeTiles, decodes: true},
	}
	for i := range kernels {
		k := &kernels[i]
		k.vectors, k.rows, k.streamingPanels = 2, tuning.TileRows, tuning.StreamingPanels
	}
	return x86{f, target{
		name: "avx2", lanes: 8, streams: tuning.X86Streams, kernels: kernels, stridedWidths: narrowStridedWidths,
		memoryRows: tuning.AVX2MemoryRows, wideRows: tuning.AVX2WideRows,
	}, 16}
}

func avx512(f *file) x86 {
	kinds := []kernel{
		{weights: weightsF32, order: "Words"},
		{weights: weightsBF16, order: "Words", widenTiles: tuning.AVX512WidenTiles},
		{weights: weightsF16, order: "Halves", widenTiles: tuning.WidenTiles},
		{weights: weightsBF16, order: "Words", multiplier: dot},
		{weights: weightsBF16, order: "Words", source: compactPanel, widenTiles: tuning.DecodeTiles, decodes: true},
		{weights: weightsBF16, order: "Words", source: compactPanel, widenTiles: tuning.WidenTiles, multiplier: dot},
	}
	var kernels []kernel
	for _, k := range kinds {
		k.vectors, k.rows, k.streamingPanels = 4, tuning.TileRows, onePanelUpTo(tuning.TileRows)
		if k.source == compactPanel {
			k.isLinear = true
			k.tallRows = [...]int{fma: tuning.HalfRows, dot: tuning.HalfDotRows}[k.multiplier]
			kernels = append(kernels, k)
			continue
		}
		// Narrower panels are rare, and have no variants for a lone tile.
		for k.widePanels = map[int]int{1: 2}; k.vectors >= 2; k.vectors-- {
			kernels = append(kernels, k)
			k.widePanels, k.streamingPanels = nil, nil
		}
	}
	return x86{f, target{
		name: "avx512", lanes: 16, streams: tuning.X86Streams, kernels: kernels, stridedWidths: wideStridedWidths,
		memoryRows: tuning.AVX512MemoryRows,
	}, 32}
}

// onePanelUpTo gives streamingPanels a tile of each height.
func onePanelUpTo(tallest int) map[int]int {
	panels := map[int]int{}
	for rows := 1; rows <= tallest; rows++ {
		panels[rows] = 1
	}
	return panels
}

// wideStridedWidths lets a low tile read all of a head of 128 in one pass.
func wideStridedWidths(rows int) []int {
	if rows <= 2 {
		return []int{128, 64, 32, 16}
	}
	return []int{64, 32, 16}
}

func (x x86) is512() bool { return x.lanes == 16 }

func (x x86) vectorBytes() int { return 4 * x.lanes }

// v names vector register n.
func (x x86) v(n int) string {
	n = x.renaming.of(n)
	if x.is512() {
		return fmt.Sprint("Z", n)
	}
	return fmt.Sprint("Y", n)
}

// bitwise names a logical instruction, which AVX-512 spells with the size of a lane.
func (x x86) bitwise(name string) string {
	if x.is512() {
		return name + "D"
	}
	return name
}

func (x x86) and() string { return x.bitwise("VPAND") }

// broadcastTable copies 16 bytes to each 128-bit lane of a register.
func (x x86) broadcastTable(address string, d int) {
	if x.is512() {
		x.ins("VBROADCASTI32X4 %s, %s", address, x.v(d))
	} else {
		x.ins("VBROADCASTI128 %s, %s", address, x.v(d))
	}
}

func (x x86) op(op vectorOp, d, a, b int) {
	if op == opMin || op == opMax {
		a, b = b, a // these return their second source when one is NaN
	}
	x.ins("%s %s, %s, %s", x.opName(op), x.v(b), x.v(a), x.v(d))
}

func (x x86) opName(op vectorOp) string {
	return [...]string{
		opAdd: "VADDPS", opSub: "VSUBPS", opMul: "VMULPS", opDiv: "VDIVPS",
		opMin: "VMINPS", opMax: "VMAXPS", opMulAdd: "VFMADD231PS", opAnd: x.and(), opOr: x.bitwise("VPOR"),
		opAddIntegers: "VPADDD",
	}[op]
}

func (x x86) opConstant(op vectorOp, d, a int, bits uint32) {
	if op != opMin && op != opMax {
		x.fromConstant(x.opName(op), d, a, bits)
		return
	}
	bound := d // which must be in a register, for a NaN to pass
	if d == a {
		bound = regConstant
	}
	x.constant(bound, bits)
	x.op(op, d, a, bound)
}

func (x x86) horner(sum, at int, bits uint32) int {
	x.fromConstant("VFMADD213PS", sum, at, bits)
	return sum
}

// fromConstant writes an instruction whose last source is a constant in memory.
func (x x86) fromConstant(name string, d, a int, bits uint32) {
	if x.is512() {
		name += ".BCST"
	}
	x.ins("%s constants<>+%d(SB), %s, %s", name, x.constantOffset(bits), x.v(a), x.v(d))
}

func (x x86) constant(d int, bits uint32) {
	x.ins("VBROADCASTSS constants<>+%d(SB), %s", x.constantOffset(bits), x.v(d))
}

func (x x86) zero(d int) { x.ins("%s %s, %[2]s, %[2]s", x.bitwise("VPXOR"), x.v(d)) }

func (x x86) shiftLeft(d, a, bits int) { x.ins("VPSLLD $%d, %s, %s", bits, x.v(a), x.v(d)) }

func (x x86) shiftRight(d, a, bits int) { x.ins("VPSRLD $%d, %s, %s", bits, x.v(a), x.v(d)) }

// dotBF16 encodes VDPBF16PS on 512-bit registers, which Go's assembler lacks:
// EVEX.512.F3.0F38.W0 52 /r. The prefix holds the registers' high bits inverted.
func (x x86) dotBF16(d, a, b int) {
	inverted := func(register, bit int) int { return ^register >> bit & 1 }
	x.encoded([]int{
		0x62,
		inverted(d, 3)<<7 | inverted(b, 4)<<6 | inverted(b, 3)<<5 | inverted(d, 4)<<4 | 0b10,
		(^a&15)<<3 | 0b110,
		0b10<<5 | inverted(a, 4)<<3,
		0x52,
		0b11<<6 | (d&7)<<3 | b&7,
	}, "vdpbf16ps %%zmm%d, %%zmm%d, %%zmm%d", b, a, d)
}

// encoded writes an instruction as bytes, with GNU's syntax beside them.
func (x x86) encoded(code []int, gnu string, args ...any) {
	var directives []string
	for _, value := range code {
		directives = append(directives, fmt.Sprintf("BYTE $0x%02x", value))
	}
	x.ins("%s // %s", strings.Join(directives, "; "), fmt.Sprintf(gnu, args...))
}

// arguments loads fields of the routine's struct, given as pairs of field and register. DI keeps the struct.
func (x x86) arguments(structName string, fieldsAndRegisters ...string) {
	x.ins("MOVQ a+0(FP), DI")
	for i := 0; i < len(fieldsAndRegisters); i += 2 {
		x.ins("MOVQ %s_%s(DI), %s", structName, fieldsAndRegisters[i], fieldsAndRegisters[i+1])
	}
}

func (x x86) leave() {
	x.ins("VZEROUPPER")
	x.ins("RET")
}

// inRow addresses base + offset, moved on by up to three rows. R8 holds their stride, and R9 thrice that.
func inRow(row, offset int, base string) string {
	index := [...]string{"", "(R8*1)", "(R8*2)", "(R9*1)"}[row]
	return fmt.Sprintf("%d(%s)%s", offset, base, index)
}
