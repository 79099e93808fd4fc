package view

import (
	"encoding/binary"
	"slices"
)

// SwapIfBigEndian converts elements of the given size between little-endian and this machine's order.
func SwapIfBigEndian(data []byte, size int) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return
	}
	for element := range slices.Chunk(data, size) {
		slices.Reverse(element)
	}
}
