//go:build unix

package mem

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// Map returns n zero bytes outside the Go heap. Each whole 2 MiB of them may be a huge page.
func Map(n int) ([]byte, error) {
	// Map more than is needed, and trim it to start on a huge page.
	length := wholePages(n)
	start, err := unix.MmapPtr(-1, 0, nil, length+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	skip := -uintptr(start) % hugePage
	unmap(start, skip)
	unmap(unsafe.Add(start, skip+length), hugePage-skip)
	b := unsafe.Slice((*byte)(unsafe.Add(start, skip)), n)
	adviseHuge(b[:n&^(hugePage-1)])
	return b, nil
}

// Probe fails if Map would, and keeps nothing.
func Probe(n int) error {
	b, err := Map(n)
	if err == nil {
		Unmap(b)
	}
	return err
}

// Unmap frees what Map returned.
func Unmap(b []byte) { unmap(Start(b).p, wholePages(len(b))) }

func unmap(start unsafe.Pointer, length uintptr) {
	if length > 0 {
		_ = unix.MunmapPtr(start, length) // if it fails the memory stays, and nothing more can be done
	}
}

func wholePages(n int) uintptr {
	page := os.Getpagesize()
	return uintptr((n + page - 1) / page * page)
}
