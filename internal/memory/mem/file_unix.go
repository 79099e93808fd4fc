//go:build unix

package mem

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MapFile returns the first n bytes of a file, on pages that processes share. Unmap frees them.
func MapFile(file *os.File, n int) ([]byte, error) {
	start, err := unix.MmapPtr(int(file.Fd()), 0, nil, uintptr(n), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	b := unsafe.Slice((*byte)(start), n)
	adviseHuge(b)
	return b, nil
}
