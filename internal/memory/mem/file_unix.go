//go:build unix

package mem

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OpenToMap opens a file for MapFile.
func OpenToMap(path string) (*os.File, error) { return os.Open(path) }

// UnmapFile frees what MapFile returned.
func UnmapFile(b []byte) { Unmap(b) }

// MapFile returns the first n bytes of a file, on pages that processes share. The mapping is private
// only because direct-I/O FUSE mounts refuse a shared one: pages that nobody writes to are never copied.
func MapFile(file *os.File, n int) ([]byte, error) {
	start, err := unix.MmapPtr(int(file.Fd()), 0, nil, uintptr(n), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	b := unsafe.Slice((*byte)(start), n)
	adviseHuge(b)
	return b, nil
}
