package main

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// Go's assembler lacks AMX. Its instructions are all VEX.128.0F38.W0, and differ in their implied prefix and opcode.
const prefixNone, prefix66, prefixF3, prefixF2 = 0, 1, 2, 3

// generalRegisters is in the order of their numbers.
var generalRegisters = strings.Fields("AX CX DX BX SP BP SI DI R8 R9 R10 R11 R12 R13 R14 R15")

func general(name string) (number int, gnu string) {
	return slices.Index(generalRegisters, name), "%r" + strings.TrimPrefix(strings.ToLower(name), "r")
}

// vex starts an instruction. It holds the high bits of the index and base, and the third register, inverted.
func vex(prefix, opcode, index, base, third int) []int {
	return []int{0xc4, 1<<7 | (^index>>3&1)<<6 | (^base>>3&1)<<5 | 0b10, (^third&15)<<3 | prefix, opcode}
}

// configureTiles is LDTILECFG. The base must not be SP, BP, R12 or R13, which need more bytes.
func (x x86) configureTiles(base string) {
	b, gnu := general(base)
	x.encoded(append(vex(prefixNone, 0x49, 0, b, 0), b&7), "ldtilecfg (%s)", gnu)
}

func (x x86) releaseTiles() { x.encoded(append(vex(prefixNone, 0x49, 0, 0, 0), 0xc0), "tilerelease") }

// dotTiles adds a·b to the matrix register d.
func (x x86) dotTiles(d, a, b int) {
	x.encoded(append(vex(prefixF3, 0x5c, 0, 0, b), 0b11<<6|d<<3|a), "tdpbf16ps %%tmm%d, %%tmm%d, %%tmm%d", b, a, d)
}

// A tileMove is a load or store of a matrix register.
type tileMove struct {
	prefix int
	gnu    string // with the address, and then the register
}

var (
	tileLoad     = tileMove{prefixF2, "tileloadd %s, %%tmm%d"}
	tileLoadOnce = tileMove{prefix66, "tileloaddt1 %s, %%tmm%d"}
	tileStore    = tileMove{prefixF3, "tilestored %%tmm%[2]d, %[1]s"}
)

// moveTile moves rows that start at base + offset, and are stride bytes apart. The base must not be BP or R13.
func (x x86) moveTile(move tileMove, register, offset int, base, stride string) {
	b, gnuBase := general(base)
	s, gnuStride := general(stride)
	mode, displacement := 0b10, binary.LittleEndian.AppendUint32(nil, uint32(offset))
	switch {
	case offset == 0:
		mode, displacement = 0b00, nil
	case offset < 128:
		mode, displacement = 0b01, displacement[:1]
	}
	code := append(vex(move.prefix, 0x4b, s, b, 0), mode<<6|register<<3|0b100, (s&7)<<3|b&7)
	for _, value := range displacement {
		code = append(code, int(value))
	}
	x.encoded(code, move.gnu, fmt.Sprintf("%d(%s,%s)", offset, gnuBase, gnuStride), register)
}
