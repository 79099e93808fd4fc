package mem

import (
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"
)

// OpenToMap opens a file for MapFile. Unlike os.Open, it lets the file be renamed while it is in use, as a root does.
func OpenToMap(path string) (*os.File, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	return os.OpenInRoot(filepath.Dir(target), filepath.Base(target))
}

// MapFile returns the first n bytes of a file, on pages that processes share.
func MapFile(file *os.File, n int) ([]byte, error) {
	section, err := windows.CreateFileMapping(windows.Handle(file.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateFileMapping", err)
	}
	defer windows.CloseHandle(section) //nolint:errcheck // the view keeps the section alive
	address, err := windows.MapViewOfFile(section, windows.FILE_MAP_READ, 0, 0, uintptr(n))
	if err != nil {
		return nil, os.NewSyscallError("MapViewOfFile", err)
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), n), nil
}

// UnmapFile frees what MapFile returned.
func UnmapFile(b []byte) {
	_ = windows.UnmapViewOfFile(Start(b).Addr()) // if it fails the view stays, and nothing more can be done
}
