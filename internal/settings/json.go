// Package settings reads what a model says of itself: the JSON files of a Hugging Face folder, and the keys of a GGUF.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/packmul/packmul/internal/files/textfile"
)

const maxBytes = 256 << 20

// ReadText reads a text file of a model.
func ReadText(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular(): // opening a pipe would block
		return "", fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxBytes:
		return "", fmt.Errorf("%s is past the limit of %d bytes", path, maxBytes)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	var content strings.Builder
	content.Grow(int(info.Size()))
	if _, err := io.Copy(&content, textfile.NewReader(file)); err != nil {
		return "", err
	}
	switch start := strings.TrimSpace(content.String()); {
	case strings.HasPrefix(start, "version https://git-lfs"):
		return "", fmt.Errorf("%s is a Git LFS pointer, not the file itself; run git lfs pull, or download the file", path)
	case strings.HasPrefix(strings.ToLower(start[:min(len(start), 20)]), "<!doctype html"):
		return "", fmt.Errorf("%s is a web page, not the file itself; download it by its raw link", path)
	}
	return content.String(), nil
}

// Read reads a JSON file of dir into value, whose fields keep their defaults where the file lacks them.
func Read[T any](dir, name string, value *T) error {
	path := filepath.Join(dir, name)
	content, err := ReadText(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(content), value); err != nil {
		return fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return nil
}

// ReadOptional is Read for a file that may be missing.
func ReadOptional[T any](dir, name string, value *T) error {
	if err := Read(dir, name, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// A List is a setting that may also be written as one value.
type List[T any] []T

// UnmarshalJSON leaves the list as it is for null.
func (l *List[T]) UnmarshalJSON(text []byte) error {
	switch {
	case string(text) == "null":
		return nil
	case text[0] != '[':
		text = []byte("[" + string(text) + "]")
	}
	return json.Unmarshal(text, (*[]T)(l))
}
