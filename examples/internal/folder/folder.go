// Package folder reads the text files of the examples: a Hugging Face folder's, and users' own.
package folder

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxJSONBytes = 256 << 20
	// MaxLineBytes bounds a line of a user's file.
	MaxLineBytes = 16 << 20
)

// Text drops a byte-order mark, and decodes the UTF-16 that Notepad and PowerShell can write.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// ReadJSON reads a file of dir into value, whose fields keep their defaults where the file lacks them.
func ReadJSON[T any](dir, name string, value *T) error {
	path := filepath.Join(dir, name)
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	if info, err := file.Stat(); err == nil && info.Size() > maxJSONBytes {
		return fmt.Errorf("%s is past the limit of %d bytes", path, maxJSONBytes)
	}
	if err := json.NewDecoder(Text(file)).Decode(value); err != nil {
		return fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return nil
}

// ReadOptionalJSON is ReadJSON for a file that may be missing.
func ReadOptionalJSON[T any](dir, name string, value *T) error {
	if err := ReadJSON(dir, name, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// EachLine calls visit with each line of r, which must be UTF-8. An error gains the line's number.
func EachLine(r io.Reader, visit func(line string) error) error {
	lines, number := bufio.NewScanner(Text(r)), 1
	lines.Buffer(make([]byte, 1<<16), MaxLineBytes)
	for ; lines.Scan(); number++ {
		err := errors.New("it is not UTF-8; save the file in that encoding")
		if utf8.Valid(lines.Bytes()) {
			err = visit(lines.Text())
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is past the limit of %d bytes", number, MaxLineBytes)
	}
	return lines.Err()
}
