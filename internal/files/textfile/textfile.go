// Package textfile turns the bytes of users' text files into UTF-8.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a byte-order mark, and decodes the UTF-16 that Notepad and PowerShell can write.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

var errNUL = errors.New("it holds NUL bytes, as UTF-16 with no byte-order mark does; save the file as UTF-8")

// ReadAll reads a text of at most limit bytes, as NewReader does.
func ReadAll(r io.Reader, limit int64) (string, error) {
	limited := &io.LimitedReader{R: r, N: limit + 1}
	content, err := io.ReadAll(NewReader(limited))
	if limited.N == 0 {
		return "", fmt.Errorf("it is past the limit of %d bytes", limit)
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return "", errNUL
	}
	return string(content), err
}
