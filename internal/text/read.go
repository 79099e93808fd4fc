package text

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
)

// ReadAll reads a text of at most limit bytes. It drops a byte-order mark, and
// decodes the UTF-16 that Notepad and PowerShell can write.
func ReadAll(r io.Reader, limit int64) (string, error) {
	content, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(content)) > limit {
		return "", fmt.Errorf("it is past the limit of %d bytes", limit)
	}
	var order binary.ByteOrder
	switch string(content[:min(2, len(content))]) {
	case "\xff\xfe":
		order = binary.LittleEndian
	case "\xfe\xff":
		order = binary.BigEndian
	default:
		return strings.TrimPrefix(string(content), "\ufeff"), nil
	}
	units := make([]uint16, len(content)/2-1)
	for i := range units {
		units[i] = order.Uint16(content[2+2*i:])
	}
	return string(utf16.Decode(units)), nil
}
