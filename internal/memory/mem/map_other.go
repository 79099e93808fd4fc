//go:build !unix

package mem

import "os"

// Map returns n zero bytes. Here they come from the Go heap.
func Map(n int) ([]byte, error) { return Aligned(n), nil }

// Unmap leaves b to the garbage collector.
func Unmap([]byte) {}

// MapFile returns the first n bytes of a file. Here they are read into the Go heap.
func MapFile(file *os.File, n int) ([]byte, error) {
	b := Aligned(n)
	_, err := file.ReadAt(b, 0)
	return b, err
}

// MoveToHugePages does nothing here.
func MoveToHugePages([]byte) {}
