//go:build !unix && !windows

package mem

import "os"

// OpenToMap opens a file for MapFile.
func OpenToMap(path string) (*os.File, error) { return os.Open(path) }

// MapFile returns the first n bytes of a file. Here they are read into the Go heap.
func MapFile(file *os.File, n int) ([]byte, error) {
	b := Aligned(n)
	_, err := file.ReadAt(b, 0)
	return b, err
}

// UnmapFile leaves b to the garbage collector.
func UnmapFile([]byte) {}
